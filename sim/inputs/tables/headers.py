"""Tells from the words of a header, such as `MemGB` or `Run time (min)`, what a column holds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from sim.inputs.tables.units import header_unit

_WORD = re.compile(r"[KMGTP]i[Bb]?(?![a-z])|v?[CG]PUs?|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|%")
_FILLER = re.compile(
    r"n|num|number|of|no|count|total|req|requests?|requested|capacity|alloc|allocated|"
    r"allocatable|size|in|at|on|utc"
)


class Guess(NamedTuple):
    header: str
    unit: str = ""


class Synonyms(NamedTuple):
    """The names by which tables call one thing, with the likeliest first."""

    names: str
    measures: str = ""  # This is `time`, `cpu` or `bytes` if a header may state a unit.


RESOURCES = {
    "cpu": Synonyms("cpu cpus vcpu vcpus cores cpucores ncpus processors procs", "cpu"),
    "memory": Synonyms("memory mem ram", "bytes"),
    "gpu": Synonyms("gpu gpus ngpus nvidiacomgpu"),
    "ephemeral-storage": Synonyms("ephemeralstorage disk", "bytes"),
}
JOBS = {
    "name": Synonyms("name jobid id job jobname pod podname taskid task"),
    "arrival": Synonyms(
        "arrival arrivaltime arrived submit submitted submittime submitdate submission "
        "submissiontime created creation creationtime createtime creationtimestamp queued",
        "time",
    ),
    "start": Synonyms("start started starttime startdate begin scheduled scheduledtime", "time"),
    "end": Synonyms(
        "end ended endtime enddate finish finished finishtime completed completiontime "
        "deletiontime",
        "time",
    ),
    # A header that is nothing but a unit of time, such as `Minutes`, leaves the name "-".
    "duration": Synonyms("duration runtime elapsed elapsedtime executiontime length -", "time"),
    "wait": Synonyms("wait waittime waited queuetime queuedduration", "time"),
    "pods": Synonyms("pods workers worker replicas nodes nnodes parallelism instances"),
    **RESOURCES,
    "namespace": Synonyms("namespace ns"),
}


def stated_unit(header: str, measures: str) -> str:
    """Return the unit that a header states for what it measures, or no text."""
    return _split(header, measures)[1]


def guess(headers: list[str], wanted: Mapping[str, Synonyms]) -> dict[str, Guess]:
    """Find the likeliest header for each wanted thing. No header is taken twice."""
    found: dict[str, Guess] = {}
    for field, (names, measures) in wanted.items():
        taken, ranked = {each.header for each in found.values()}, names.split()
        candidates = []
        for header in (header for header in headers if header not in taken):
            name, unit = _split(header, measures)
            if name in ranked:
                # What can be requested counts before a node's whole capacity.
                rank = ranked.index(name), "allocatable" not in header.lower()
                candidates.append((rank, Guess(header, unit)))
        if candidates:
            found[field] = min(candidates, key=lambda candidate: candidate[0])[1]
    return found


def _split(header: str, measures: str) -> tuple[str, str]:
    """Return a header's telling words run together, and its unit."""
    words, unit = [], ""
    found = _WORD.findall(header)
    for index, word in enumerate(found):
        # In front of other words, as in `min_cpu`, a word is no unit.
        if (index or len(found) == 1) and (stated := header_unit(word, measures)):
            unit = stated
        elif not _FILLER.fullmatch(word.lower()):
            words.append(word.lower())
    return "".join(words) or ("-" if unit else "".join(found).lower()), unit
