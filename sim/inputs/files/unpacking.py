"""Unpacks gzip, zip and tar data in memory, within the size limits."""

from __future__ import annotations

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO

from sim.engine.limits import MAX_ARCHIVE_FILES, MAX_FILE_BYTES, MAX_GZIP_RATIO, check_count
from sim.objects.errors import InputError

# It takes the paths of an archive's files, and returns those to unpack.
Choose = Callable[[list[PurePosixPath]], list[PurePosixPath]]

_CHUNK = 2**24
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")


def check_size(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_FILE_BYTES >> 30} GiB")


def read_all(stream: IO[bytes], source: str) -> bytes:
    """Read a stream whose length is not known, and stop as soon as it passes the limit."""
    buffer = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        check_size(buffer.tell() + len(chunk), source)
        buffer.write(chunk)
    return buffer.getvalue()


def gunzip(data: bytes, source: str) -> bytes:
    """Decompress gzip data, and stop as soon as it grows beyond a limit."""
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while chunk := stream.read(_CHUNK):
                _check_growth(packed.tell(), unpacked.tell() + len(chunk), source)
                unpacked.write(chunk)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{source}: the gzip data is damaged or cut short") from None
    return unpacked.getvalue()


def is_archive(data: bytes) -> bool:
    return data.startswith(_ZIP) or data[257:263] in (b"ustar\0", b"ustar ")


def unpack(data: bytes, source: str, choose: Choose) -> dict[PurePosixPath, bytes]:
    """Return the content of the chosen files of a zip or tar archive. Links are left out."""
    try:
        return (_unzip if data.startswith(_ZIP) else _untar)(data, source, choose)
    except InputError:
        raise
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, ValueError, RuntimeError):
        raise InputError(f"{source}: the archive is damaged, cut short or encrypted") from None


def _unzip(data: bytes, source: str, choose: Choose) -> dict[PurePosixPath, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_count(len(archive.infolist()), MAX_ARCHIVE_FILES, "files", source)
        # Windows PowerShell writes backslashes between folders.
        entries = {PurePosixPath(e.filename.replace("\\", "/")): e for e in archive.infolist()}
        chosen = {path: entries[path] for path in choose(list(entries))}
        _check_growth(len(data), sum(entry.file_size for entry in chosen.values()), source)
        # With any other method, zipfile does not stop at the size that an entry states.
        if {e.compress_type for e in chosen.values()} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise InputError(f"{source}: is packed with another method than deflate; unpack it")
        return {path: archive.open(entry).read(entry.file_size) for path, entry in chosen.items()}


def _untar(data: bytes, source: str, choose: Choose) -> dict[PurePosixPath, bytes]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        entries = {}
        for count, entry in enumerate(archive, 1):
            check_count(count, MAX_ARCHIVE_FILES, "files", source)
            if entry.isfile():
                entries[PurePosixPath(entry.name)] = entry
        chosen = {path: entries[path] for path in choose(list(entries))}
        _check_growth(len(data), sum(entry.size for entry in chosen.values()), source)
        streams = {path: archive.extractfile(entry) for path, entry in chosen.items()}
        return {path: stream.read() for path, stream in streams.items() if stream}


def _check_growth(packed: int, unpacked: int, source: str) -> None:
    check_size(unpacked, source)
    if unpacked > max(4 * _CHUNK, MAX_GZIP_RATIO * packed):
        limit = f"the limit of {MAX_GZIP_RATIO} times its size"
        raise InputError(f"{source}: unpacks to more than {limit}")
