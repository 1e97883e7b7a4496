"""The options of the commands that make many runs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from sim.objects.errors import InputError

RUNS = "Runs"

Seeds = Annotated[
    int | None, Option(metavar="N", help="Run with the seeds 0 to N-1.", rich_help_panel=RUNS)
]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Local processes. Without it, all cores.", rich_help_panel=RUNS),
]
Dask = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.", rich_help_panel=RUNS),
]
Cache = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Keep finished runs here, and not in your cache folder.",
        rich_help_panel=RUNS,
    ),
]
NoCache = Annotated[
    bool, Option("--no-cache", help="Neither reuse runs nor keep them.", rich_help_panel=RUNS)
]


def cache(folder: Path | None, no_cache: bool) -> Path | bool:
    """The two options as the one that a sweep takes."""
    if folder and no_cache:
        raise InputError("give --cache or --no-cache, not both")
    return folder or not no_cache
