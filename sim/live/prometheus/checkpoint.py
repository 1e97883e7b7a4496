"""Keeps a server's answers on disk, so that an interrupted import goes on where it stopped."""

from __future__ import annotations

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sim.objects.errors import InputError


class Checkpoint:
    """Answers by their request. Only a hash of each request is saved."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS answers (request BLOB PRIMARY KEY, body BLOB)")

    @property
    def is_empty(self) -> bool:
        return self._database.execute("SELECT 1 FROM answers LIMIT 1").fetchone() is None

    def get(self, request: str) -> bytes | None:
        query = "SELECT body FROM answers WHERE request = ?"
        row = self._database.execute(query, [_digest(request)]).fetchone()
        return zlib.decompress(row[0]) if row else None

    def put(self, request: str, body: bytes) -> None:
        row = [_digest(request), zlib.compress(body, 1)]
        self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?)", row)


@contextmanager
def checkpoint_beside(output: Path) -> Iterator[Checkpoint]:
    """Open the checkpoint of an output file. It is kept only if the block fails after an answer."""
    path = output.with_name(f"{output.name}.partial")
    try:
        path.touch(0o600)
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            checkpoint, keep = Checkpoint(database), True
            try:
                yield checkpoint
                keep = False
            finally:
                if not keep or checkpoint.is_empty:
                    database.close()
                    path.unlink()
    except (sqlite3.Error, zlib.error) as error:
        raise InputError(f"{path}: cannot be used ({error}); delete it to start again") from None


def _digest(request: str) -> bytes:
    return hashlib.sha256(request.encode()).digest()
