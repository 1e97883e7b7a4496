"""`schedsim plan`."""

from __future__ import annotations

from typing import Annotated

import typer
from rich.console import Console

from sim.cli import options as o
from sim.cli import sweep_options as s
from sim.cli.output import console, note, print_json


def plan(
    paths: o.Paths,
    pool: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Size this pool. Without it: the scenario's pools."),
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Size the nodes like this one: its name, or a file."),
    ] = None,
    require: o.Require = None,
    lose_zone: Annotated[
        bool, typer.Option("--lose-zone", help="Also hold without any one zone.")
    ] = False,
    lose_nodes: Annotated[
        int, typer.Option(metavar="N", help="Also hold without the N largest nodes.")
    ] = 0,
    seeds: s.Seeds = None,
    workers: s.Workers = None,
    dask: s.Dask = None,
    cache: s.Cache = None,
    no_cache: s.NoCache = False,
    until: o.Until = None,
    warm_up: o.WarmUp = None,
    load: o.Load = None,
    repack: o.Repack = False,
    plugin: o.PluginFiles = None,
    recommender: o.RecommenderAddress = None,
    allow_python: o.AllowPython = False,
    skip_plugin: o.SkipPlugins = None,
    tie_break: o.Ties = None,
    victims: o.VictimFate = None,
    output: o.Folder = None,
    as_json: o.Json = False,
) -> None:
    """Find the fewest or cheapest nodes that meet every requirement on every seed."""
    from sim.report import blocks, plan_page
    from sim.report.terminal import plain
    from sim.studies.planning import study

    with Console(stderr=True).status("Reading") as status:
        found = study.plan(
            *paths,
            pool=pool,
            like=like,
            require=require or (),
            seeds=seeds,
            lose_zone=lose_zone,
            lose_nodes=lose_nodes,
            until=until,
            warm_up=warm_up,
            load=load,
            repack=repack or None,
            settings=o.settings(tie_break, victims, skip_plugin),
            plugins=o.plugins(plugin, recommender),
            allow_python=allow_python,
            workers=workers,
            dask=dask,
            cache=s.cache(cache, no_cache),
            progress=lambda text: status.update(plain(text)),
        )
    if as_json:
        print_json(found.summary())
    else:
        blocks.show(*plan_page.overview(found.summary()), console())
    if output:
        found.save(output)
        note(f"Saved in {output}; open {output / 'report.html'}")
    raise typer.Exit(0 if found else 1)
