"""Knows the units that people and spreadsheets write in cells, headers and mappings."""

from __future__ import annotations

from decimal import Decimal

_BYTES = {"B": 1, "byte": 1, "bytes": 1} | {
    spelling: size
    for power, letter in enumerate("KMGTP", 1)
    for spelling, size in (
        (f"{letter}B", 1000**power),
        (f"{letter}i", 1024**power),
        (f"{letter}iB", 1024**power),
    )
}
_CORES = {"%": Decimal("0.01")} | dict.fromkeys(
    ("milli", "millicore", "millicores", "mcpu"), Decimal("0.001")
)
_COUNTS = dict.fromkeys(("core", "cores", "cpu", "cpus", "vcpu", "vcpus", "gpu", "gpus"), 1)
_ANY_CASE = {name.lower(): Decimal(size) for name, size in {**_BYTES, **_CORES, **_COUNTS}.items()}
# The case of a single letter matters, since m is a thousandth and M is a million.
_LETTERS = {"m": Decimal("0.001")} | {
    letter: Decimal(1000**power) for power, letter in enumerate("kMGTP", 1)
}
_IN_HEADERS = {
    "bytes": {name.lower(): name for name in _BYTES},
    "cpu": {"m": "m", "%": "%", "percent": "%"} | dict.fromkeys(_CORES.keys() - {"%"}, "m"),
    "time": {
        word: words.split()[0]
        for words in (
            "ns nanos nanoseconds",
            "us micros microseconds",
            "ms millis milliseconds",
            "s sec secs seconds",
            "min mins minutes",
            "h hr hrs hours",
            "d days",
        )
        for word in words.split()
    },
}


def size_of(unit: str) -> Decimal | None:
    """Return how many bytes, cores or devices a unit is, or None if it is no unit of these."""
    return _LETTERS.get(unit) or _ANY_CASE.get(unit.lower())


def header_unit(word: str, measures: str) -> str:
    """Return a mapping's spelling of a word that is a unit of `time`, `cpu` or `bytes`."""
    return _IN_HEADERS.get(measures, {}).get(word.lower(), "")
