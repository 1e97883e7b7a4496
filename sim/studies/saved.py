"""`sim.load`, which opens a folder that a run or a comparison was saved to."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from sim.objects.errors import InputError
from sim.runtime import result


def load(folder: str | PathLike[str]) -> Any:
    """Open the Result or Comparison saved in a folder. Raise InputError if there is none."""
    from sim.studies.compare import record as stored
    from sim.studies.compare.comparison import Comparison

    path = Path(folder).expanduser()
    if (path / stored.FILE).is_file() and not (path / "result.json").exists():
        return Comparison(stored.read(path))
    if (path / "plan.json").is_file() and not (path / "result.json").exists():
        raise InputError(f"{folder}: holds a plan, which is plain JSON: read plan.json")
    return result.load(folder)
