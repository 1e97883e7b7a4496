"""What a plan is asked: which pools to size, within what limits, and what losses to survive."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from sim.engine.limits import MAX_NODES
from sim.inputs.building.pools import Pool
from sim.inputs.loading import Inputs
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.metrics import paths
from sim.results.metrics.requirements import Requirement
from sim.results.report.text import duration
from sim.results.units import Data
from sim.runtime.running import Experiment
from sim.studies.plan.blocked import limits_waiting
from sim.studies.plan.losses import Losses
from sim.studies.plan.search import Sizes
from sim.studies.plan.usage import total_cost


@dataclass(frozen=True)
class Question:
    """The checked arguments of `plan`."""

    experiment: Experiment
    pools: dict[str, Pool]  # These are all the pools, whether they are sized or not.
    sized: list[Pool]
    losses: Losses
    present: tuple[Pool, ...]  # These are the pools as they are today, whatever type is tried.
    grows_quotas: bool = False

    @classmethod
    def of(
        cls, experiment: Experiment, pool: str | Iterable[str] | None, like: Any, losses: Losses
    ) -> Question:
        """Work out the pools to size from `pool` and `like`. Raise InputError if that fails."""
        inputs, names = experiment.inputs, [pool] if isinstance(pool, str) else list(pool or ())
        if not isinstance(like, list | tuple):
            like = [] if like is None else [like]
        for node in like:
            inputs, name = inputs.with_pool_like(node)
            names.append(name)
        pools = inputs.pools
        if not pools:
            raise InputError("there is no pool to size: add one to a scenario, or give --like FILE")
        names = list(dict.fromkeys(names or inputs.loaded.pools))
        if not names and len(pools) > 1:
            raise InputError(f"say what to size with --like NODE, or --pool and {_choices(pools)}")
        for name in names:
            if name not in pools:
                hint = suggestion(str(name), pools) or f" (give {_choices(pools)})"
                raise InputError(f"there is no pool {name}{hint}")
        sized = [pools[name] for name in names or pools]
        for other in pools.values():
            if other.size is None and other not in sized:
                raise InputError(f"pool {other.name}: has no `nodes`; give some, or size it too")
        if any(trace.spec.fill for trace in inputs.loaded.traces):
            raise InputError("a trace that fills the cluster grows with it, so it has no plan")
        if losses.zone and len({zone for each in pools.values() for zone in each.zones}) < 2:
            raise InputError(
                "to lose a zone, the nodes must be in two or more: give a pool `zones`"
            )
        experiment = replace(experiment, inputs=inputs, covers_cron_cycle=True)
        return cls(experiment, pools, sized, losses, tuple(pools.values()))

    def about(self, experiment: Experiment) -> Question:
        """Ask the same of an experiment whose sized pools have other nodes."""
        pools = experiment.inputs.pools
        sized = [pools[each.name] for each in self.sized]
        return replace(self, experiment=experiment, pools=pools, sized=sized)

    def with_growing_quotas(self) -> Question:
        if not all(pool.size for pool in self.sized):
            raise InputError("quotas grow with today's nodes, so each sized pool needs some")
        return replace(self, grows_quotas=True)

    def inputs_at(self, sizes: dict[str, int]) -> Inputs:
        """Return the input with these pool sizes, and with quotas to match if they are to grow."""
        inputs = self.experiment.inputs.replace(pool_sizes=sizes)
        if not self.grows_quotas:
            return inputs
        today = self._totals(self.present, {})
        then = self._totals(self.pools.values(), sizes)
        factors = {name: then[name] / amount for name, amount in today.items() if amount}
        return Inputs(replace(inputs.loaded, quota_factors=factors))

    def _totals(self, pools: Iterable[Pool], sizes: dict[str, int]) -> Counter[str]:
        """Sum the pools' resources. The empty name has the nodes of the sized pools."""
        totals, sized = Counter[str](), {pool.name for pool in self.sized}
        for pool in pools:
            for name, amount in (pool.allocatable | {"": int(pool.name in sized)}).items():
                totals[name] += amount * sizes.get(pool.name, pool.size or 0)
        return totals

    def summary(self) -> Data:
        inputs = self.experiment.inputs
        curves = (curve for rule in inputs.loaded.traffic or () for curve in rule.curves.values())
        return {
            "pools": [pool.name for pool in self.sized],
            "load": inputs.loaded.load,
            "traffic": inputs.loaded.traffic is not None,
            "peak_traffic": max((float(each.factors.max()) for each in curves), default=1.0),
            "lose_zone": self.losses.zone,
            "lose_nodes": self.losses.nodes,
            "grow_quotas": self.grows_quotas,
        }

    def today(self) -> Data:
        pools = self.present
        nodes = sum(pool.size or 0 for pool in pools)
        return {"nodes": nodes, "cost_per_hour": total_cost(pool.cost for pool in pools)}

    @property
    def requirements(self) -> list[Requirement]:
        return [Requirement.parse(text) for text in self.experiment.inputs.requirements]

    @property
    def prices(self) -> list[float]:
        """The price of a node in each sized pool. If one is missing, every node counts as 1."""
        known = [pool.price for pool in self.sized if pool.price is not None]
        return known if len(known) == len(self.sized) else [1.0] * len(self.sized)

    @property
    def limits(self) -> Sizes:
        """The most nodes of each sized pool, which `pools.gpu.nodes <= 8` and the like lower."""
        most = dict.fromkeys((pool.name for pool in self.sized), MAX_NODES)
        for each in self.requirements:
            keys = paths.split(each.path)
            is_limit = keys[0] == "pools" and keys[2:] == ("nodes",) and each.operator[0] != ">"
            if is_limit and keys[1] in most:
                size = math.ceil(each.bound) - 1 if each.operator == "<" else int(each.bound)
                most[keys[1]] = max(0, min(most[keys[1]], size))
        return tuple(most.values())

    def warnings(self, longest_wait: float) -> Iterator[str]:
        unpriced = [pool.name for pool in self.sized if pool.price is None]
        if 0 < len(unpriced) < len(self.sized):
            yield f"the pool {unpriced[0]} has no price, so this is the fewest nodes, at any cost"
        if self.experiment.inputs.settings.victims == "lost":
            yield "with `victims: lost`, no room is planned for a pod that is preempted or evicted"
        if longest_wait > 60 and not any(map(limits_waiting, self.requirements)):
            yield f"no requirement limits waiting, and a pod waits {duration(longest_wait)}"


def _choices(pools: Iterable[str]) -> str:
    return f"one of {', '.join(list(pools)[:20])}"
