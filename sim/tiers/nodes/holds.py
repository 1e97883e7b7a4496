"""The pools that node autoscalers must leave alone, because a study or a scenario sets their size.

An autoscaler asks before it adds or removes a node, and looks again when a HeldPools changes.
"""

from __future__ import annotations

from typing import ClassVar

from sim.engine.api.store import Store
from sim.objects.decoding import StrictStruct
from sim.objects.meta import KubeObject


class HoldSpec(StrictStruct, frozen=True):
    pools: tuple[str, ...] = ()
    others: bool = False  # If this is set, it is all pools but those that are held.
    may_grow: bool = False

    def holds(self, pool: str) -> bool:
        return (pool in self.pools) != self.others


class HeldPools(KubeObject, frozen=True, kw_only=True):
    group: ClassVar[str] = "schedsim.io"
    spec: HoldSpec


def may_grow(store: Store, pool: str) -> bool:
    holds = store.all(HeldPools).values()
    return not any(each.spec.holds(pool) and not each.spec.may_grow for each in holds)


def may_shrink(store: Store, pool: str) -> bool:
    return not any(each.spec.holds(pool) for each in store.all(HeldPools).values())
