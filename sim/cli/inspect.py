"""`schedsim inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sim.cli import options as o
from sim.cli.output import console, note, print_json


def inspect(
    paths: o.Paths,
    scenario: Annotated[
        Path | None,
        typer.Option("--write-scenario", metavar="FILE", help="Write a scenario to start from."),
    ] = None,
    until: o.Until = None,
    load: o.Load = None,
    plugin: o.PluginFiles = None,
    allow_python: o.AllowPython = False,
    skip_plugin: o.SkipPlugins = None,
    as_json: o.Json = False,
) -> None:
    """Show what was read and passed over, free capacity, peak demand and the largest pod."""
    from sim.report.inspection import print_inspection
    from sim.running import Experiment
    from sim.studies import inspection
    from sim.studies.starter import unmapped_tables, write_starter

    unmapped = unmapped_tables(map(str, paths)) if scenario else {}
    experiment = Experiment.of(
        [path for path in paths if str(path) not in unmapped] or paths,
        until=until,
        load=load,
        settings=o.settings(None, None, skip_plugin),
        plugins=plugin or (),
        allow_python=allow_python,
    )
    found = inspection.inspect(experiment)
    if scenario:
        write_starter(experiment, scenario, unmapped)
    if as_json:
        print_json(found)
    else:
        print_inspection(found, console())
    if scenario:
        first = f"Map the columns of {', '.join(unmapped)} in it, then try" if unmapped else "Try"
        note(f"Wrote {scenario}. {first}: schedsim run {scenario}")
