"""Writing a set of files to the user's folder: all of them, or none."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sim.objects.errors import InputError


@contextmanager
def staged(folder: Path, replace: bool) -> Iterator[Path]:
    """Yield an empty folder, whose files are moved into `folder` if the block ends well.

    A file that is there already is replaced only if `replace`, and no other file is touched.
    Raise InputError if one is in the way, or the folder cannot be written to.
    """
    made: list[Path] = []
    try:
        _make(folder, made)
        # Inside the folder, so that the moves stay on one file system.
        work = Path(tempfile.mkdtemp(prefix=".saving-", dir=folder))
        try:
            (work / "new").mkdir()
            yield work / "new"
            _move_in(work, folder, replace, made)
            made.clear()
        finally:
            shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot save there: {error.strerror or error}") from error
    finally:
        for path in reversed(made):
            with suppress(OSError):
                path.rmdir()


def _move_in(work: Path, folder: Path, replace: bool, made: list[Path]) -> None:
    new = work / "new"
    names = sorted(path.relative_to(new) for path in new.rglob("*") if path.is_file())
    moves = []
    for i, name in enumerate(names):
        target = folder / name
        if os.path.lexists(target):
            if not replace or target.is_dir():
                raise InputError(f"{target}: is not part of a saved result: choose another folder")
            moves.append((target, work / f"old-{i}"))
        moves.append((new / name, target))

    done = []
    try:
        for source, target in moves:
            _make(target.parent, made)
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


def _make(folder: Path, made: list[Path]) -> None:
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    for path in reversed(missing):
        path.mkdir(exist_ok=True)
        made.append(path)
