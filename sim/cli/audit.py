"""The `schedsim audit` command."""

from __future__ import annotations

from typing import Annotated

import typer

from sim.cli.option_groups import experiment_options
from sim.cli.options import Json, PluginFiles, Seed, SkipPlugins
from sim.cli.output import console, note, print_json, progress_bar


def audit(
    recording: Annotated[
        str, typer.Argument(metavar="RECORDING", help="As `schedsim record` writes it.")
    ],
    config: Annotated[
        str | None,
        typer.Argument(
            metavar="[CONFIG]", help="The real scheduler's configuration, if it has one."
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every disagreement.")] = False,
    seed: Seed = 0,
    plugin: PluginFiles = None,
    skip_plugin: SkipPlugins = None,
    as_json: Json = False,
) -> None:
    """Tell how many of a real scheduler's recorded decisions the simulator would make too."""
    from sim.results.report.console import show
    from sim.studies.audit import page as audit_page
    from sim.studies.audit import study

    options = experiment_options(plugin=plugin, skip_plugin=skip_plugin)
    with progress_bar("Auditing") as progress:
        summary = study.audit(recording, config, seed=seed, progress=progress, **options).summary()
    if as_json:
        for text in summary["warnings"]:
            note(f"warning: {text}")
        print_json({key: summary[key] for key in ("decisions", "feasible", "best")})
    else:
        show(*audit_page.overview(summary, None if everything else 15), console())
