"""Reads files and folders as bytes, and tells which format the bytes are in."""

from __future__ import annotations

import gzip
import io
import os
import re
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sim.engine.limits import MAX_FILE_BYTES, MAX_GZIP_RATIO
from sim.objects.errors import InputError
from sim.results.saved import how_to_open, saved_names

STANDARD_INPUT = "-"
_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".swf")
_DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
_CHUNK = 2**24
_FIRST_LINE = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_STRUCTURED = re.compile(r"""[{\[]|---|%YAML|- |==== START|["']?[\w./-]+["']?\s*:(\s|$)""")
_CERTAINLY_STRUCTURED = re.compile(r"\A\s*\{|^(kind|apiVersion):", re.MULTILINE)
_FIRST_JOB = re.compile(r"^[ \t]*([^;\s].*)", re.MULTILINE)
_SWF_JOB = re.compile(r"(-?[\d.]+(\s+|$)){18}")


@dataclass(frozen=True)
class File:
    """The content of one input file. If the file was gzipped, `data` is already unpacked."""

    source: str
    data: bytes

    @property
    def is_parquet(self) -> bool:
        return self.data.startswith(b"PAR1")

    @property
    def is_swf(self) -> bool:
        """Whether the file is in the Standard Workload Format, which has 18 numbers on a line."""
        head = self.data[: 2**18].decode("utf-8-sig", errors="replace")
        first = _FIRST_JOB.search(head.replace("\r", "\n"))
        return _suffix(Path(self.source)) == ".swf" or bool(first and _SWF_JOB.match(first[1]))

    @property
    def is_table(self) -> bool:
        """Whether the file is a table, and not YAML or JSON.

        The content decides. The file's name settles only text that could be either, such as a
        first line of `Title: jobs`.
        """
        if self.is_parquet or self.is_swf:
            return True
        head = self.data[:65536].decode("utf-8-sig", errors="replace")
        suffix = _suffix(Path(self.source))
        if suffix in _TABLE_SUFFIXES:
            return not _CERTAINLY_STRUCTURED.search(head)
        first = _FIRST_LINE.search(head)
        if not first or _STRUCTURED.match(first[1]) or _CERTAINLY_STRUCTURED.search(head):
            return False
        return suffix not in _DOCUMENT_SUFFIXES or bool(re.fullmatch(r"[^:]*,[^:]*", first[1]))

    def text(self) -> str:
        try:
            return self.data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.data.count(b"\n", 0, error.start) + 1
            raise InputError(f"{self.source}: line {line}: not UTF-8; save it as UTF-8") from None


def read_file(path: str | os.PathLike[str]) -> File:
    """Read a file, or standard input for `-`. Raise InputError for a format that is not read."""
    source = "standard input" if path == STANDARD_INPUT else os.fspath(path)
    try:
        if path == STANDARD_INPUT:
            data = _read_all(sys.stdin.buffer, source)
        else:
            with Path(path).expanduser().open("rb") as stream:
                size = os.fstat(stream.fileno()).st_size  # The size of a pipe is 0.
                _check_size(size, source)
                data = stream.read() if size else _read_all(stream, source)
    except FileNotFoundError:
        raise InputError(f"{source}: no such file or folder") from None
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}") from None
    if _suffix(Path(source)) == ".sktrace":
        problem = "SimKube's binary traces are not read; give manifests, a table or a recording"
        raise InputError(f"{source}: {problem}")
    if data.startswith(b"\x1f\x8b"):
        data = _unpack(data, source)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or data[257:262] == b"ustar":
        raise InputError(f"{source}: a workbook or an archive; save it as CSV, or unpack it")
    if b"\0" in data[:4096] and not data.startswith(b"PAR1"):
        raise InputError(f"{source}: not UTF-8 text or Parquet; if it is UTF-16, save it as UTF-8")
    return File(source, data)


def is_folder(path: str | os.PathLike[str]) -> bool:
    # Unlike Path.is_dir, this never raises, and it does not take "" for the working folder.
    return path != STANDARD_INPUT and os.path.isdir(os.path.expanduser(path))  # noqa: PTH111, PTH112


def files_in(path: str | os.PathLike[str]) -> list[Path]:
    """List the files under a folder that may be input, in a fixed order.

    Hidden files and the files of a saved result are left out.
    """
    folder = Path(path).expanduser()
    if (folder / "cluster-resources").is_dir():  # The rest of a support bundle is logs.
        folder /= "cluster-resources"
    paths, result_folders = [], []
    for parent, folders, names in os.walk(folder):
        if saved := saved_names(Path(parent)):
            result_folders.append(Path(parent))
        folders[:] = [name for name in folders if not name.startswith(".") and name not in saved]
        paths += [
            Path(parent, name) for name in names if not name.startswith(".") and name not in saved
        ]
    paths = sorted(file for file in paths if _suffix(file) in _TABLE_SUFFIXES + _DOCUMENT_SUFFIXES)
    if result_folders and not paths:
        raise InputError(
            f"{path}: holds a saved result, not input: {how_to_open(min(result_folders))}"
        )
    return paths


def stem(source: str) -> str:
    """Return a file's name without its folder, its suffix and any `.gz`."""
    return Path(Path(source).name.removesuffix(".gz")).stem


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_all(stream: IO[bytes], source: str) -> bytes:
    buffer = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        _append(buffer, chunk, source)
    return buffer.getvalue()


def _unpack(data: bytes, source: str) -> bytes:
    """Decompress gzip data, and stop as soon as it grows beyond a limit."""
    packed, unpacked = io.BytesIO(data), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while chunk := stream.read(_CHUNK):
                _append(unpacked, chunk, source)
                if unpacked.tell() > max(4 * _CHUNK, MAX_GZIP_RATIO * packed.tell()):
                    limit = f"the limit of {MAX_GZIP_RATIO} times its size"
                    raise InputError(f"{source}: unpacks to more than {limit}")
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{source}: the gzip data is damaged or cut short") from None
    return unpacked.getvalue()


def _append(buffer: io.BytesIO, chunk: bytes, source: str) -> None:
    _check_size(buffer.tell() + len(chunk), source)
    buffer.write(chunk)


def _check_size(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
