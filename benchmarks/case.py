"""What a benchmark is."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple


class Case(NamedTuple):
    """A benchmark. `write` puts the input for a count of pods, jobs or placements in a folder."""

    title: str
    count: int
    write: Callable[[Path, int], None]


def write_scenario(folder: Path, **fields: Any) -> None:
    header = {"apiVersion": "schedsim.io/v1", "kind": "Scenario"}
    (folder / "scenario.json").write_text(json.dumps(header | fields))


def write_objects(folder: Path, items: Iterable[dict[str, Any]]) -> None:
    with (folder / "objects.json").open("w") as file:
        json.dump({"apiVersion": "v1", "kind": "List", "items": list(items)}, file)
