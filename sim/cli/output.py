"""Prints results on standard output, and all else on standard error."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

_QUIET_SECONDS = 1.0


def console() -> Console:
    from rich.console import Console

    return Console(highlight=False, width=None if sys.stdout.isatty() else 100)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def note(text: str) -> None:
    """Print one line on standard error, with any control characters spelt out."""
    from sim.util.text import printable

    with suppress(OSError):  # The terminal may have gone, and the work is still to be saved.
        print(printable(text), file=sys.stderr)


def check_output(folder: Path | None, kind: str, holds_earlier: Callable[[Path], bool]) -> None:
    """Raise InputError if a result of this kind could not be saved, before any work is done."""
    if folder:
        from sim.results.folder import check_can_save
        from sim.results.saved import names_of

        target = folder.expanduser()
        check_can_save(target, [*names_of(kind), "report.html"], holds_earlier(target))


@contextmanager
def then_saving(save: Callable[[Path], Any], folder: Path | None) -> Iterator[None]:
    """Save after the block that prints, even if printing fails because a pipe was closed."""
    try:
        yield
    finally:
        if folder:
            save(folder)
            note(f"Saved in {folder}; open {folder / 'report.html'}")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function of the share that is done. The bar shows on a terminal, after a second."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    from sim.util.jit import on_first_compilation

    errors = Console(stderr=True)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=errors, transient=True, redirect_stdout=False)
    task, began = bar.add_task(label, total=1), time.monotonic()

    def report(done: float) -> None:
        if errors.is_terminal and time.monotonic() - began > _QUIET_SECONDS:
            bar.start()
            bar.update(task, completed=done)

    def compiling() -> None:
        if errors.is_terminal:
            errors.print("Compiling kernels. Later runs start at once.")

    try:
        with on_first_compilation(compiling):
            yield report
    finally:
        if bar.live.is_started:
            bar.stop()
