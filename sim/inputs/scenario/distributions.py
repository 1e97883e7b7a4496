"""Reads and draws from the distributions of run times and sizes that vary from job to job."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from sim.objects.decoding import StrictStruct
from sim.objects.errors import InputError
from sim.objects.validation.strict import strict
from sim.objects.values.duration import LONGEST
from sim.util.arrays import Floats, Ints

_PERCENTILES = {"p90": 0.90, "p95": 0.95, "p99": 0.99}
_FORMS = "give values, a mean, a median with one of p90, p95 and p99, or min and max"


class DistributionSpec(StrictStruct, frozen=True):
    """A distribution as a scenario writes it. Its values are durations, quantities or counts."""

    values: tuple[Any, ...] | None = None
    weights: tuple[Annotated[float, msgspec.Meta(ge=0, le=1e18)], ...] | None = None
    mean: Any = None
    median: Any = None
    p90: Any = None
    p95: Any = None
    p99: Any = None
    min: Any = None
    max: Any = None
    step: Any = None


@dataclass(frozen=True)
class Distribution:
    """A checked distribution of whole numbers."""

    form: Literal["values", "uniform", "exponential", "log-normal"]
    # By the form, these are the values to choose from, the two bounds, the mean or the median.
    values: tuple[int, ...]
    weights: tuple[float, ...] = ()
    sigma: float = 0.0
    least: int = 0
    most: int = LONGEST
    step: int = 1

    @property
    def constant(self) -> bool:
        """Whether every draw gives the same value."""
        return self.form == "values" and len(set(self.values)) == 1

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Draw `count` values. The first draws are the same however many are made."""
        if self.constant:
            return np.full(count, self.values[0], np.int64)
        if self.form == "values":
            edges = np.cumsum(self.weights or np.ones(len(self.values)))
            chosen = np.searchsorted(edges, rng.random(count) * edges[-1], side="right")
            picked: Ints = np.array(self.values, np.int64)[chosen]
            return picked
        if self.form == "uniform":
            choices = (self.most - self.least) // self.step + 1
            steps = (rng.random(count) * choices).astype(np.int64)
            return np.minimum(self.least + steps * self.step, self.most)
        if self.form == "exponential":
            drawn = rng.standard_exponential(count) * self.values[0]
        else:
            drawn = np.exp(rng.standard_normal(count) * self.sigma) * self.values[0]
        rounded: Floats = np.rint(drawn / self.step) * self.step
        return np.clip(rounded, self.least, self.most).astype(np.int64)


def constant(value: int) -> Distribution:
    return Distribution("values", (value,))


def read_distribution(
    data: Any, read: Callable[[Any], int], where: str, step: int = 1, least: int = 0
) -> Distribution:
    """Read a value, a list of values or a mapping as a distribution.

    `read` parses one value. `step` and `least` are the defaults for the data's `step` and `min`.
    """
    if not isinstance(data, dict):
        data = {"values": data if isinstance(data, list | tuple) else [data]}
    source, _, field = where.rpartition(": ")
    spec = strict(data, DistributionSpec, source, field)
    try:
        return _distribution(spec, read, step, least)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None


def _distribution(
    spec: DistributionSpec, read: Callable[[Any], int], step: int, least: int
) -> Distribution:
    given = {
        name: value for name, value in msgspec.structs.asdict(spec).items() if value is not None
    }
    if "values" in given:
        if given.keys() - {"values", "weights"} or not spec.values:
            raise ValueError("values: give at least one, and nothing but weights beside them")
        weights = spec.weights or ()
        if spec.weights is not None and (len(weights) != len(spec.values) or not any(weights)):
            raise ValueError("weights: give one for each value, not all 0")
        return Distribution("values", tuple(map(read, spec.values)), weights)
    if "weights" in given:
        raise ValueError("weights: go with values")
    numbers = {name: read(value) for name, value in given.items()}
    least, most = numbers.pop("min", least), numbers.pop("max", LONGEST)
    bounds: dict[str, Any] = {"least": least, "most": most, "step": numbers.pop("step", step)}
    if least > most or not bounds["step"]:
        raise ValueError("min is more than max" if bounds["step"] else "step: must be above 0")
    if not numbers and {"min", "max"} <= given.keys():
        return Distribution("uniform", (least, most), **bounds)
    if numbers.keys() == {"mean"}:
        return Distribution("exponential", (numbers["mean"],), **bounds)
    median = numbers.pop("median", None)
    if median is None or len(numbers) != 1 or "mean" in numbers:
        raise ValueError(_FORMS)
    name, percentile = numbers.popitem()
    if not 0 < median <= percentile:
        raise ValueError(f"the median must be above 0, and no more than {name}")
    sigma = math.log(percentile / median) / NormalDist().inv_cdf(_PERCENTILES[name])
    return Distribution("log-normal", (median,), sigma=sigma, **bounds)
