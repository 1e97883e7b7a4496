"""Writes to a temporary file, which gets its real name once it holds the cluster's state."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from sim.objects.errors import InputError


class Output:
    """An open temporary file, and the path that it is to take."""

    def __init__(self, target: Path, stream: IO[bytes]) -> None:
        self.target = target
        self.stream = stream

    def publish(self) -> None:
        """Close the file and give it its real name. Windows cannot rename a file that is open."""
        self.stream.close()
        Path(self.stream.name).replace(self.target)

    def keep_earlier(self) -> Path | None:
        """Rename a file that is at the target, since history cannot be recorded twice.

        Return its new path, or None if there was no such file or it was empty.
        """
        if not (self.target.exists() and self.target.stat().st_size):
            return None
        names = (self.target.with_name(f"{self.target.name}.{n}") for n in range(1, 2**31))
        return self.target.rename(next(each for each in names if not each.exists()))


@contextmanager
def output_to(path: str) -> Iterator[Output]:
    """Open an Output for this path. Its file is removed at the end unless it was published."""
    if path.lower().endswith(".gz"):
        raise InputError(f"{path}: is written as plain text; name it so, and gzip it afterwards")
    try:
        target = Path(os.path.realpath(Path(path).expanduser()))
        if path == "-" or (target.exists() and not target.is_file()):
            raise InputError(f"{path}: expected the name of a file")
        handle, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name[:100]}.")
        try:
            os.close(handle)
            with Path(temporary).open("wb") as stream:
                yield Output(target, stream)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
