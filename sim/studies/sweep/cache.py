"""Finished runs on disk, a small file for each."""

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
MOST_KEPT = 100_000  # the largest comparison can still resume


class RunCache:
    def __init__(self, folder: str | PathLike[str] | None) -> None:
        """Without a folder, the usual one, which is done without if it cannot be written to."""
        usual = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("schedsim")
        self._folder = Path(folder or usual).expanduser() / f"runs-{FORMAT}"
        if folder:
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"{folder}: cannot keep runs there: {error.strerror}") from None

    def get(self, key: str) -> Outcome | None:
        """None unless it is there, and whole."""
        path = self._folder / f"{key}.json"
        try:
            kept = Outcome(json.loads(path.read_bytes())["value"], None)
        except (OSError, ValueError, TypeError, KeyError):
            return None
        with suppress(OSError):  # a read-only cache is still of use
            os.utime(path)
        return kept

    def put(self, key: str, value: Any) -> None:
        draft = self._folder / f"{uuid.uuid4().hex}.part"
        with suppress(OSError):  # a full disk costs a later sweep time, and this one nothing
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_text(json.dumps({"value": value}), encoding="ascii")
                draft.replace(self._folder / f"{key}.json")
            finally:
                draft.unlink(missing_ok=True)

    def prune(self) -> None:
        """Delete the runs beyond the limit that were used longest ago."""
        with suppress(OSError):  # another sweep is at it, or the next one will be
            files = list(os.scandir(self._folder))
            if len(files) > MOST_KEPT:
                files.sort(key=lambda file: file.stat().st_mtime_ns)
                for file in files[:-MOST_KEPT]:
                    Path(file).unlink()
