"""`schedsim fit`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from sim.cli import groups as g
from sim.cli import options as o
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
    preempt: Annotated[
        bool, typer.Option("--preempt", help="It fits even if other pods must be preempted.")
    ] = False,
    max_copies: Annotated[
        int | None,
        typer.Option(metavar="N", help="Stop counting here. Without it: at 100,000 pods."),
    ] = None,
    seed: o.Seed = 0,
    *,
    options: Annotated[
        g.Keywords, g.Group(g.experiment, without=("warm_up", "recommender", "victims"))
    ],
    as_json: o.Json = False,
) -> None:
    """Tell whether workloads fit, where, how many more copies would, and what runs out first."""
    from sim.results.report import blocks
    from sim.studies.fit import page as fit_page
    from sim.studies.fit import study

    workloads, into = _as_typed(workloads, into, sys.argv)
    found = study.fit(
        *workloads,
        into=into,
        preempt=preempt,
        max_copies=max_copies,
        seed=seed,
        **options,
    )
    if as_json:
        print_json(found.summary())
    else:
        blocks.show(*fit_page.overview(found.summary()), console())
    raise typer.Exit(0 if found else 1)


def _as_typed(
    workloads: list[str], into: list[str], words: list[str]
) -> tuple[list[str], list[str]]:
    """An option takes one value, so in `a --into b c` the parser has `c` among the workloads."""
    start = next((i for i, word in enumerate(words) if word.partition("=")[0] == "--into"), 0)
    before, ahead = 0, iter(words[:start])
    while before < len(workloads) and workloads[before] in ahead:
        before += 1
    if not before:  # as in `--into b a`
        return workloads, into
    return workloads[:before], [*into, *workloads[before:]]
