"""How a comparison writes its estimates and its lists."""

from __future__ import annotations

from sim.results.blocks import Summary
from sim.results.report.text import NOTHING, in_unit
from sim.results.units import Unit

COLUMN_WIDTH = 18  # A variant with a longer name does not head a column.
_LEAST_SHARE = 1e-5  # A smaller share is not written out.
SLIGHT = 0.005  # A difference of less than this share is not worth a word.
UNSURE = " (too few seeds to be sure)"
NOT_COMPARABLE = "not comparable"
# As a variant's name, one of these would read as a part of the sentence.
_COMMON_WORDS = frozenset(
    "with without before after on off no yes none all both must may prefer free".split()  # noqa: SIM905
)


def _points(share: float) -> str:
    if 0 < share < _LEAST_SHARE:
        return f"<{_LEAST_SHARE * 100:g}"
    return f"{share * 100:.1f}" if share >= 0.01 else f"{share * 100:.2g}"


def interval(estimate: Summary, unit: Unit, signed: bool = False) -> str:
    """Write a mean with half its interval, as in `12 ± 3 s`."""
    mean = estimate["mean"]
    if mean is None:
        return NOTHING
    sign = "-" if mean < 0 else ""
    if signed and mean > 0:
        sign = "+"
    half = 0 if estimate["high"] is None else estimate["high"] - mean
    sizes = [abs(mean)]
    # A narrower interval would be lost in rounding.
    if half > max(abs(mean) / 2000, _LEAST_SHARE if unit == "share" else 0):
        sizes.append(half)
    if unit == "share":
        return sign + " ± ".join(map(_points, sizes)) + (" points" if signed else "%")
    texts = [in_unit(size, unit) for size in sizes]
    if len(texts) > 1 and len({text.partition(" ")[2] for text in texts}) == 1:
        texts[0] = texts[0].partition(" ")[0]
    return sign + " ± ".join(texts)


def listed(parts: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def near(summary: Summary) -> str:
    """Say that a variant is tied with the best. One seed measures no noise."""
    return "within noise of it" if summary["seeds"] > 1 else "close to it"


def named(variant: str) -> str:
    return f'"{variant}"' if variant.lower() in _COMMON_WORDS else variant


def is_incomparable(summary: Summary, name: str, metric: str) -> bool:
    return metric in summary["incomparable"].get(name, ())


def look_alike(summary: Summary, metric: str, *estimates: Summary) -> bool:
    """Tell whether means are written the same, or differ too little to speak of."""
    unit, means = summary["units"][metric], [each["mean"] for each in estimates]
    is_slight = max(means) - min(means) <= SLIGHT * max(map(abs, means))
    return is_slight or len({interval({**each, "high": None}, unit) for each in estimates}) == 1


def direction(difference: Summary) -> str:
    return "lower" if difference["mean"] < 0 else "higher"
