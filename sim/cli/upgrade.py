"""The `schedsim upgrade` command."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from sim.cli.exit_status import MissedRequirementError
from sim.cli.option_groups import Keywords, OptionGroup, experiment_options
from sim.cli.options import Folder, Json, Paths, Require, Seed
from sim.cli.output import check_output, console, print_json, then_saving


def upgrade(
    paths: Paths,
    pool: Annotated[
        str | None, Option(metavar="NAME", help="The pool whose nodes are replaced.")
    ] = None,
    surge: Annotated[
        int, Option(metavar="N", help="So many nodes at a time get their new node first.")
    ] = 1,
    max_unavailable: Annotated[
        int, Option(metavar="N", help="So many others are drained first.")
    ] = 0,
    at: Annotated[
        str | None, Option(metavar="DURATION", help="When to begin, or peak. Without it: 10m.")
    ] = None,
    timeout: Annotated[
        str | None,
        Option(metavar="DURATION", help="How long budgets may hold a node. Without it: 1h."),
    ] = None,
    node_startup: Annotated[
        str | None, Option(metavar="DURATION", help="How long a new node takes to be ready.")
    ] = None,
    pod_startup: Annotated[
        str | None, Option(metavar="DURATION", help="How long a placed pod takes to be ready.")
    ] = None,
    seed: Seed = 0,
    require: Require = None,
    *,
    options: Annotated[Keywords, OptionGroup(experiment_options, without=("warm_up",))],
    output: Folder = None,
    as_json: Json = False,
) -> None:
    """Replace a pool's nodes: whether it finishes, how long it takes, and who goes down."""
    from sim.results.archive import holds_result
    from sim.results.report.console import show
    from sim.studies.upgrade import page, study

    check_output(output, "run", holds_result)
    startups = {"nodeStartup": node_startup, "startup": pod_startup}
    options["settings"]["latency"] = {key: text for key, text in startups.items() if text}
    answer = study.upgrade(
        *paths,
        pool=pool,
        surge=surge,
        max_unavailable=max_unavailable,
        at=at,
        timeout=timeout,
        seed=seed,
        require=require or (),
        **options,
    )
    with then_saving(answer.save, output):
        if as_json:
            print_json(answer.summary())
        else:
            show(*page.overview(answer.summary()), console())
    if not (answer and all(answer.result.check())):
        raise MissedRequirementError
