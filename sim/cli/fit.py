"""The `schedsim fit` command."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from sim.cli.exit_status import MissedRequirementError
from sim.cli.option_groups import Keywords, OptionGroup, experiment_options
from sim.cli.options import Json, Seed
from sim.cli.output import console, print_json

Workloads = Annotated[
    list[str],
    typer.Argument(
        metavar="WORKLOAD...",
        help="Manifests, folders of them, or tables of pods.",
        show_default=False,
    ),
]
Into = Annotated[
    list[str],
    typer.Option(metavar="PATH...", help="The cluster: whatever `run` takes.", show_default=False),
]


def fit(
    workloads: Workloads,
    into: Into,
    namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="The namespace of manifests that name none.")
    ] = None,
    preempt: Annotated[
        bool, typer.Option("--preempt", help="It fits even if other pods must be preempted.")
    ] = False,
    max_copies: Annotated[
        int | None,
        typer.Option(metavar="N", help="Stop counting here. Without it: at 100,000 pods."),
    ] = None,
    seed: Seed = 0,
    *,
    options: Annotated[
        Keywords, OptionGroup(experiment_options, without=("warm_up", "recommender", "victims"))
    ],
    as_json: Json = False,
) -> None:
    """Tell whether workloads fit, where, how many more copies would, and what runs out first."""
    from sim.results.report.console import show
    from sim.studies.fit import page as fit_page
    from sim.studies.fit import study

    workloads, into = _split_at_into(workloads, into, sys.argv)
    answer = study.fit(
        *workloads,
        into=into,
        namespace=namespace,
        preempt=preempt,
        max_copies=max_copies,
        seed=seed,
        **options,
    )
    if as_json:
        print_json(answer.summary())
    else:
        show(*fit_page.overview(answer.summary()), console())
    if not answer:
        raise MissedRequirementError


def _split_at_into(
    workloads: list[str], into: list[str], words: list[str]
) -> tuple[list[str], list[str]]:
    """Give the paths that follow `--into` on the command line to the cluster.

    An option takes one value, so in `a --into b c` the parser has `c` among the workloads.
    """
    start = next((i for i, word in enumerate(words) if word.partition("=")[0] == "--into"), 0)
    before, ahead = 0, iter(words[:start])
    while before < len(workloads) and workloads[before] in ahead:
        before += 1
    if not before:  # The workloads come last, as in `--into b a`.
        return workloads, into
    return workloads[:before], [*into, *workloads[before:]]
