"""The `schedsim inspect` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sim.cli.option_groups import Keywords, OptionGroup, experiment_options
from sim.cli.options import Json, Paths
from sim.cli.output import console, note, print_json


def inspect(
    paths: Paths,
    scenario: Annotated[
        Path | None,
        typer.Option("--write-scenario", metavar="FILE", help="Write a scenario to start from."),
    ] = None,
    *,
    options: Annotated[
        Keywords,
        OptionGroup(
            experiment_options, without=("warm_up", "repack", "recommender", "tie_break", "victims")
        ),
    ],
    as_json: Json = False,
) -> None:
    """Show what was read and passed over, free capacity, peak demand and the largest pod."""
    from sim.runtime.running import Experiment, RunOptions
    from sim.studies.inspect import study as inspection
    from sim.studies.inspect.starter import unmapped_tables, write_starter
    from sim.studies.inspect.terminal import print_inspection

    unmapped = unmapped_tables(paths) if scenario else {}
    readable = [path for path in paths if path not in unmapped]
    experiment = Experiment.of(readable, RunOptions(**options))
    # Tables that still need their mapping leave nothing to show.
    summary = inspection.inspect(experiment) if readable or not unmapped else None
    if scenario:
        write_starter(experiment, scenario, unmapped)
    if summary and as_json:
        print_json(summary)
    elif summary:
        print_inspection(summary, console())
    if scenario:
        tables = ", ".join(unmapped)
        first = f"Check the guessed columns of {tables} in it, then try" if unmapped else "Try"
        note(f"Wrote {scenario}. {first}: schedsim run {scenario}")
