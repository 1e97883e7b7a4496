"""Turns each way in which a command can end into an exit status and, for a failure, a message."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

from sim.cli.output import note
from sim.objects.errors import InputError, PluginError

SUCCESS, MISSED, BAD_INPUT, FAILED = range(4)
CLOSED_PIPE = 141  # A shell reports this of any program whose reader, such as `head`, has gone.
_OUT_OF_MEMORY = "out of memory: try a shorter --until, a smaller input, or fewer --workers"


class MissedRequirementError(Exception):
    """The command has printed its answer, and the answer is no."""


class CommandFailedError(Exception):
    """The command could not do all its work, although its input was good."""


def status_of(command: Callable[[], object]) -> int:
    """Run a command, print why it failed if it did, and return its exit status."""
    if sys.stdout is None:  # The command was started with `>&-`.
        note("error: standard output is closed")
        return FAILED
    try:
        try:
            command()
        finally:
            _flush_output()
    except BaseException as error:
        status, lines = _outcome(error)
    else:
        return SUCCESS
    # The error is gone by now, and so is all the memory that its frames held.
    for line in lines:
        note(line)
    return status


def _outcome(error: BaseException) -> tuple[int, list[str]]:
    """Return the exit status for an exception, and the lines to print."""
    match error:
        case MissedRequirementError():
            return MISSED, []
        case MemoryError() | PluginError(__cause__=MemoryError()):
            return FAILED, [f"error: {_OUT_OF_MEMORY}"]
        case InputError():
            return BAD_INPUT, [f"error: {error}"]
        case PluginError():
            return BAD_INPUT, f"error: {error}".splitlines()
        case CommandFailedError():
            return FAILED, [f"error: {error}"]
        # typer and rich both answer a closed pipe with status 1.
        case BrokenPipeError() | SystemExit(__context__=BrokenPipeError()):
            return CLOSED_PIPE, []
        case SystemExit(code=None | int() as code) if code != MISSED:
            return code or SUCCESS, []
        case SystemExit():
            return FAILED, [f"error: the command was stopped by sys.exit({error.code!r})"]
        case KeyboardInterrupt():
            return 130, []
        case OSError(strerror=str() as cause):
            place = f"{error.filename}: " if error.filename else ""
            return FAILED, [f"error: the command could not finish: {place}{cause}"]
    trace = "".join(traceback.format_exception(error)).splitlines()
    return FAILED, [*trace, "error: this is a fault in schedsim, and not in your input"]


def _flush_output() -> None:
    """Write what is left of the output. If that fails, keep Python from trying again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
