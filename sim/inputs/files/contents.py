"""Reads files as bytes, and tells which format the bytes are in."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import charset_normalizer

from sim.inputs.files.folders import (
    DOCUMENT_SUFFIXES,
    KUSTOMIZATIONS,
    STANDARD_INPUT,
    TABLE_SUFFIXES,
    archived_inputs,
    suffix,
)
from sim.inputs.files.tool_output import refuse_text_for_reading, without_messages
from sim.inputs.files.unpacking import check_size, gunzip, is_archive, read_all, unpack
from sim.objects.errors import InputError

_WORKBOOK = PurePosixPath("xl/workbook.xml")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_FIRST_LINE = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_STRUCTURED = re.compile(r"""[{\[]|---|%YAML|- |==== START|["']?[\w./-]+["']?\s*:(\s|$)""")
_CERTAINLY_STRUCTURED = re.compile(r"\A\s*\{|^(kind|apiVersion):", re.MULTILINE)
_FIRST_JOB = re.compile(r"^[ \t]*([^;\s].*)", re.MULTILINE)
_SWF_JOB = re.compile(r"(-?[\d.]+(\s+|$)){18}")


@dataclass(frozen=True)
class File:
    """The content of one input file. It is already unpacked, and any text is in UTF-8."""

    source: str
    data: bytes
    is_workbook: bool = False
    members: tuple[File, ...] | None = None  # Only an archive has members, and it has no data.

    @cached_property
    def head(self) -> str:
        """The start of the text, without the messages of the tool that wrote it."""
        return without_messages(self.data[: 2**18].decode(errors="ignore"))

    @property
    def is_parquet(self) -> bool:
        return self.data.startswith(b"PAR1")

    @property
    def is_simkube(self) -> bool:
        """Whether the file is a trace of SimKube, which is a MessagePack map with a version."""
        return self.data[1:9] == b"\xa7version" or suffix(self.source) == ".sktrace"

    @property
    def is_swf(self) -> bool:
        """Whether the file is in the Standard Workload Format, which has 18 numbers on a line."""
        if self.is_workbook or self.is_parquet:
            return False
        first = _FIRST_JOB.search(self.head.replace("\r", "\n"))
        return suffix(self.source) == ".swf" or bool(first and _SWF_JOB.match(first[1]))

    @property
    def is_table(self) -> bool:
        """Whether the file is a table, and not YAML or JSON.

        The content decides. The file's name settles only text that could be either, such as a
        first line of `Title: jobs`.
        """
        if self.is_parquet or self.is_workbook or self.is_swf:
            return True
        head, ending = self.head, suffix(self.source)
        if ending in TABLE_SUFFIXES:
            return not _CERTAINLY_STRUCTURED.search(head)
        first = _FIRST_LINE.search(head)
        if not first or _STRUCTURED.match(first[1]) or _CERTAINLY_STRUCTURED.search(head):
            return False
        return ending not in DOCUMENT_SUFFIXES or bool(re.fullmatch(r"[^:]*,[^:]*", first[1]))


def read_file(path: str | os.PathLike[str]) -> File:
    """Read a file, or standard input for `-`. Raise InputError for a format that is not read."""
    source = "standard input" if path == STANDARD_INPUT else os.fspath(path)
    try:
        if path == STANDARD_INPUT:
            data = read_all(sys.stdin.buffer, source)
        else:
            with Path(path).expanduser().open("rb") as stream:
                size = os.fstat(stream.fileno()).st_size  # The size of a pipe is 0.
                check_size(size, source)
                data = stream.read() if size else read_all(stream, source)
    except FileNotFoundError:
        raise InputError(f"{source}: no such file or folder") from None
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}") from None
    if data.startswith(b"\x1f\x8b"):
        data = gunzip(data, source)
    return _archive(data, source) if is_archive(data) else _single_file(data, source)


def _archive(data: bytes, source: str) -> File:
    """Read a workbook, or the inputs in an archive. An archive of one table is that table."""
    # All of a workbook is unpacked, so that the size limits hold before a library opens it.
    files = unpack(data, source, lambda all_: all_ if _WORKBOOK in all_ else archived_inputs(all_))
    if _WORKBOOK in files:
        return File(source, data, is_workbook=True)
    for path, content in files.items():
        if path.name in KUSTOMIZATIONS or is_archive(content) or content.startswith(b"\x1f\x8b"):
            raise InputError(f"{source}: {path} cannot be read inside an archive; unpack it")
    members = tuple(_single_file(content, f"{source}/{path}") for path, content in files.items())
    if not members:
        remedy = "if it is a spreadsheet, save it as .xlsx or CSV"
        raise InputError(f"{source}: holds no YAML, JSON, CSV or Parquet file; {remedy}")
    if len(members) == 1 and members[0].is_table:
        return members[0]
    return File(source, b"", members=members)


def _single_file(data: bytes, source: str) -> File:
    if (binary := File(source, data)).is_parquet or binary.is_simkube:
        return binary
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source}: an old or encrypted workbook; save it as .xlsx or CSV")
    # With no sample to judge the text by, the first encoding that decodes all of it wins.
    # Given a sample, the library takes UTF-8 with a few symbols for Windows-1252.
    text = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if text is not None and (text.encoding != "utf_8" or text.bom):
        data = text.output()
    if text is None or b"\0" in data[:4096]:
        raise InputError(f"{source}: not text, Parquet or .xlsx; if it is text, save it as UTF-8")
    file = File(source, data)
    refuse_text_for_reading(file.head, source)
    return file


def stem(source: str) -> str:
    """Return a file's name without its folder, its suffix and any `.gz`."""
    return Path(Path(source).name.removesuffix(".gz")).stem
