"""The expanders, which choose one of the options for a scale-up."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from sim.objects.values.quantity import CPU, MEMORY
from sim.tiers.autoscaler.estimator import Option
from sim.tiers.autoscaler.groups import capacity

Priorities = Mapping[str, Sequence[str]]


def choose(
    options: list[Option], expanders: Sequence[str], priorities: Priorities, stream: random.Random
) -> Option:
    """Let each expander keep its best options, and draw one of those that are left."""
    costs: dict[str, Callable[[Option], float]] = {
        "least-waste": _waste,
        "most-pods": lambda option: -len(option.pods),
        "least-nodes": lambda option: option.nodes,
        "priority": partial(_rank, priorities),
        "price": _price,
    }
    for name in expanders:
        if name == "random":
            break
        if cost := costs.get(name):
            least = min(values := list(map(cost, options)))
            options = [each for each, value in zip(options, values, strict=True) if value == least]
    return options[0] if len(options) == 1 else stream.choice(options)


def _waste(option: Option) -> float:
    waste, of_node = 0.0, capacity(option.template.node)
    for resource in (CPU, MEMORY):
        if total := of_node.get(resource, 0) * option.nodes:
            asked = sum(pod.shape.requests.get(resource, 0) for pod in option.pods)
            waste += (total - asked) / total
    return waste


def _rank(priorities: Priorities, option: Option) -> float:
    group = option.template.group
    names = group.cloud_names or [group.name]
    numbers = (
        -int(number)
        for number, patterns in priorities.items()
        if any(re.search(pattern, name) for pattern in patterns for name in names)
    )
    return min(numbers, default=math.inf)


def _price(option: Option) -> float:
    """Return the price for each pod that is helped. The real expander has a formula of its own."""
    price = option.template.delivered.node.price
    return math.inf if price is None else price * option.nodes / len(option.pods)
