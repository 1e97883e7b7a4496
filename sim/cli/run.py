"""The `schedsim run` and `schedsim explain` commands."""

from __future__ import annotations

from itertools import islice
from typing import Annotated

import typer

from sim.cli.exit_status import MissedRequirementError
from sim.cli.option_groups import ExperimentOptions, Keywords, OptionGroup, experiment_options
from sim.cli.options import Folder, Json, Paths, Require, Seed
from sim.cli.output import check_output, console, print_json, progress_bar, then_saving

_PENDING, _MOST_PENDING = "pending", 10


def run(
    paths: Paths,
    seed: Seed = 0,
    require: Require = None,
    *,
    options: ExperimentOptions,
    output: Folder = None,
    as_json: Json = False,
) -> None:
    """Simulate, and report placement skew, utilization and latency."""
    from sim.results.archive import holds_result
    from sim.results.report.terminal import print_summary
    from sim.runtime.running import Experiment, RunOptions

    check_output(output, "run", holds_result)
    experiment = Experiment.of(paths, RunOptions(require=require or (), **options))
    with progress_bar("Simulating") as progress:
        result = experiment.run(seed, progress)
    with then_saving(result.save, output):
        if as_json:
            print_json(result.summary())
        else:
            print_summary(result.summary(), console())
    if not all(result.check()):
        raise MissedRequirementError


def explain(
    pod: Annotated[
        str,
        typer.Argument(
            metavar="POD",
            help="The name of a pod or workload in the input, a file with the manifest of one,"
            " or `pending` for every workload that has a pod without a node.",
            show_default=False,
        ),
    ],
    paths: Paths,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Look at this time. Without it: when the pod was placed, or else at the end.",
        ),
    ] = None,
    seed: Seed = 0,
    *,
    options: Annotated[Keywords, OptionGroup(experiment_options, without=("warm_up",))],
    as_json: Json = False,
) -> None:
    """Show why each node refused a pod, its scores on the others, and whom it preempts."""
    from sim.runtime.running import Experiment, RunOptions

    experiment = Experiment.of(paths, RunOptions(**options))
    if pod != _PENDING:
        explanation = experiment.explain(pod, seed, at)
        print_json(explanation.to_dict()) if as_json else print(explanation)
        return
    found = experiment.explain_pending(seed, at)
    if as_json:
        print_json([each.to_dict() for each in found])
        return
    *shown, more = [*map(str, islice(found, _MOST_PENDING)), next(found, None)]
    print("\n\n\n".join(shown) or "No pod is pending.")
    if more:
        print("\nMore workloads have pending pods: name one, or add --json for all.")
