"""The `schedsim plan` command."""

from __future__ import annotations

from typing import Annotated

import typer

from sim.cli.exit_status import MissedRequirementError
from sim.cli.option_groups import ExperimentOptions, SweepOptions
from sim.cli.options import Folder, Json, Paths, Require, Seeds
from sim.cli.output import check_output, console, print_json, then_saving


def plan(
    paths: Paths,
    pool: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Size this pool. Without it: the scenario's pools."),
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Size the nodes like this one: its name, or a file."),
    ] = None,
    require: Require = None,
    lose_zone: Annotated[
        bool, typer.Option("--lose-zone", help="Also hold without any one zone.")
    ] = False,
    lose_nodes: Annotated[
        int, typer.Option(metavar="N", help="Also hold without the N largest nodes.")
    ] = 0,
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="NAME", help="Compare this instance type of the catalog."),
    ] = None,
    grow_quotas: Annotated[
        bool, typer.Option("--grow-quotas", help="Change quotas in proportion to the nodes.")
    ] = False,
    seeds: Seeds = None,
    *,
    sweep: SweepOptions,
    options: ExperimentOptions,
    output: Folder = None,
    as_json: Json = False,
) -> None:
    """Find the fewest or cheapest nodes that meet every requirement on every seed."""
    from rich.console import Console

    from sim.results.report.console import plain, show
    from sim.studies.plan import page as plan_page
    from sim.studies.plan import study
    from sim.studies.plan.answer import holds_plan

    check_output(output, "plan", holds_plan)
    with Console(stderr=True).status("Reading") as status:
        answer = study.plan(
            *paths,
            pool=pool,
            like=like,
            require=require or (),
            seeds=seeds,
            lose_zone=lose_zone,
            lose_nodes=lose_nodes,
            types=types or (),
            grow_quotas=grow_quotas,
            **options,
            **sweep,
            progress=lambda text: status.update(plain(text)),
        )
    with then_saving(answer.save, output):
        if as_json:
            print_json(answer.summary())
        else:
            show(*plan_page.overview(answer.summary()), console())
    if not answer:
        raise MissedRequirementError
