"""The options of the commands that make many runs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from sim.objects.errors import InputError

Seeds = Annotated[int | None, Option(metavar="N", help="Run with the seeds 0 to N-1.")]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Local processes. Without it, all cores."),
]
Dask = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
]
Cache = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keep finished runs here, and not in your cache folder."),
]
NoCache = Annotated[bool, Option("--no-cache", help="Neither reuse runs nor keep them.")]


def cache(folder: Path | None, no_cache: bool) -> Path | bool:
    """The two options as the one that a sweep takes."""
    if folder and no_cache:
        raise InputError("give --cache or --no-cache, not both")
    return folder or not no_cache
