"""Keeps finished runs on disk."""

from __future__ import annotations

import json
import os
import uuid
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import platformdirs

from sim.objects.errors import InputError
from sim.studies.sweep.jobs import Outcome

FORMAT = 1
VARIABLE = "SCHEDSIM_CACHE"
MOST_KEPT = 100_000  # With this many, the largest comparison can still resume.


class RunCache:
    """A folder with a small JSON file for each finished run, named after its key."""

    def __init__(self, folder: str | PathLike[str] | None) -> None:
        """Use this folder, or else the user's cache folder.

        Only a folder that was given must be writable. Otherwise the sweep goes on and keeps
        nothing.
        """
        usual = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("schedsim")
        self._folder = Path(folder or usual).expanduser() / f"runs-{FORMAT}"
        if folder:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"{folder}: cannot keep runs there: {error.strerror}") from None

    def get(self, key: str) -> Outcome | None:
        """Return the run with this key, or None if it is missing or damaged."""
        path = self._folder / f"{key}.json"
        try:
            kept = Outcome(json.loads(path.read_bytes())["value"], None)
        except (OSError, ValueError, TypeError, KeyError):
            return None
        with suppress(OSError):  # A read-only cache is still of use.
            os.utime(path)
        return kept

    def put(self, key: str, value: Any) -> None:
        """Keep a run's value. The file appears whole or not at all."""
        draft = self._folder / f"{uuid.uuid4().hex}.part"
        with suppress(OSError):  # A full disk only means that a later sweep runs this again.
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_text(json.dumps({"value": value}), encoding="ascii")
                draft.replace(self._folder / f"{key}.json")
            finally:
                draft.unlink(missing_ok=True)

    def prune(self) -> None:
        """Delete the runs beyond the limit that were used longest ago."""
        with suppress(OSError):  # Another sweep is pruning, or the next one will.
            files = list(os.scandir(self._folder))
            if len(files) > MOST_KEPT:
                files.sort(key=lambda file: file.stat().st_mtime_ns)
                for file in files[:-MOST_KEPT]:
                    Path(file).unlink()
