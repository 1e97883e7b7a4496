"""Writes a set of files to the user's folder: all of them, or none."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sim.objects.errors import InputError
from sim.results.saved import FACTS


@contextmanager
def staged(folder: Path, replace: bool) -> Iterator[Path]:
    """Yield an empty folder, whose files are moved into `folder` if the block ends well.

    A file that is there already is replaced only if `replace`, and no other file is touched.
    Raise InputError if one is in the way, or the folder cannot be written to.
    """
    with _scratch_in(folder) as (scratch, created):
        (scratch / "new").mkdir()
        yield scratch / "new"
        _move_in(scratch, folder, replace, created)
        created.clear()  # The new folders stay, now that all went well.


def check_can_save(folder: Path, names: Iterable[str], replace: bool) -> None:
    """Raise the InputError that `staged` would for files of these names, and change nothing."""
    with _scratch_in(folder):
        for name in names:
            if not (name == FACTS and (folder / name).is_dir()):
                _check_not_in_the_way(folder / name, replace and name != FACTS)


@contextmanager
def _scratch_in(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield a scratch folder and a list of the folders made for it, all removed at the end."""
    created: list[Path] = []
    try:
        _create(folder, created)
        # The files are staged inside the folder, so that the moves stay on one file system.
        scratch = Path(tempfile.mkdtemp(prefix=".saving-", dir=folder))
        try:
            yield scratch, created
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot save there: {error.strerror or error}") from error
    finally:
        for path in reversed(created):
            with suppress(OSError):
                path.rmdir()


def _check_not_in_the_way(target: Path, replace: bool) -> None:
    if os.path.lexists(target) and (not replace or target.is_dir()):
        raise InputError(f"{target}: is not part of a saved result: choose another folder")


def _move_in(scratch: Path, folder: Path, replace: bool, created: list[Path]) -> None:
    """Move the staged files into the folder, and undo every move if one fails."""
    new = scratch / "new"
    names = sorted(path.relative_to(new) for path in new.rglob("*") if path.is_file())
    moves = []
    for i, name in enumerate(names):
        target = folder / name
        _check_not_in_the_way(target, replace)
        if os.path.lexists(target):
            moves.append((target, scratch / f"old-{i}"))
        moves.append((new / name, target))

    done = []
    try:
        for source, target in moves:
            _create(target.parent, created)
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


def _create(folder: Path, created: list[Path]) -> None:
    """Create a folder and its missing parents, and add each of them to `created`."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    for path in reversed(missing):
        path.mkdir(exist_ok=True)
        created.append(path)
