"""The entry point, which lists the commands."""

from __future__ import annotations

import os
import sys
from typing import Annotated

import typer

from sim.cli.audit import audit
from sim.cli.compare import compare
from sim.cli.examples import examples
from sim.cli.exit_status import status_of
from sim.cli.fit import fit
from sim.cli.history import history
from sim.cli.inspect import inspect
from sim.cli.option_groups import with_groups_expanded
from sim.cli.plan import plan
from sim.cli.record import record, snapshot
from sim.cli.run import explain, run
from sim.cli.schema import schema
from sim.cli.upgrade import upgrade
from sim.util.garbage_collection import fewer_collections, skip_collection_at_exit

_OF_A_CLUSTER = (snapshot, record, history, audit)
_NO_ARGUMENTS = (examples, schema)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Plain help needs none of rich's imports.
)
for command in (run, compare, plan, fit, upgrade, explain, inspect, *_OF_A_CLUSTER, *_NO_ARGUMENTS):
    summary = (command.__doc__ or "").partition("\n")[0]
    app.command(no_args_is_help=command not in _NO_ARGUMENTS, short_help=summary)(
        with_groups_expanded(command)
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"schedsim {version('schedsim')}")
        raise typer.Exit


@app.callback()
def _schedsim(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate Kubernetes scheduling: kube-scheduler's decisions, from your own files.

    Exit status 0 is success, 1 a missed requirement, 2 bad input, and 3 any other failure.
    """


def main() -> None:
    """Run a command, and exit with its status."""
    # We use no linear algebra. OpenBLAS's threads only take memory, and it ends the process if it
    # cannot start them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    skip_collection_at_exit()
    with fewer_collections():
        status = status_of(lambda: app(prog_name="schedsim"))
    sys.exit(status)
