"""Stepping through a simulation by hand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any

from sim.inputs.documents.run_times import with_run_times
from sim.inputs.loading import read_documents
from sim.inputs.scenario.values import plain_data
from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.settings import Settings
from sim.objects.validation.strict import strict
from sim.objects.values.duration import SECOND, Duration
from sim.runtime.explain.asking import explain_described, explain_named
from sim.runtime.explain.explanation import Explanation
from sim.runtime.explain.subjects import missing_pod, why_absent
from sim.runtime.result import Result, result_of
from sim.runtime.world import World
from sim.scheduler.config.profile_patch import Profile
from sim.scheduler.config.registry import Registry
from sim.scheduler.external_scheduler import OwnScheduler
from sim.util.garbage_collection import fewer_collections

_TIME_TO_FINISH = SECOND // 10


class Simulation:
    """One cluster or many, to which you apply objects and whose clock you move."""

    def __init__(
        self,
        seed: int = 0,
        *,
        plugins: Iterable[Any] = (),
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """`plugins` has plugins and Python files, and `settings` is spelt as in a scenario."""
        chosen = strict(plain_data(settings or {}, "settings"), Settings, field="settings")
        self._world = World(seed, chosen, Registry(plugins))
        self._world.lists_nodes = False

    @property
    def now(self) -> float:
        """Simulated seconds."""
        return self._world.clock.now / SECOND

    def apply(self, objects: Any) -> None:
        """Create or replace objects: a manifest, a path, a Profile, or a list of these.

        Controllers and the scheduler act only in `advance`. Bad input raises InputError and
        changes nothing.
        """
        given = objects if isinstance(objects, list | tuple) else [objects]
        profiles = [each for each in given if type(each) is Profile]
        if profiles:
            given = [each for each in given if type(each) is not Profile]
        world = self._world
        with world.ledger.warnings.provisional(), fewer_collections():
            world.apply(with_run_times(read_documents(given, world.ledger.warn)), profiles)

    def delete(self, objects: Any) -> None:
        """Delete objects by kind and name, and what they own. A pod goes at once."""
        world = self._world
        world.delete_or_warn(read_documents(objects, world.ledger.warn), graceful=False)

    def advance(self, seconds: float | str | timedelta) -> None:
        """Move the clock on by seconds, or by a duration such as `"5m"`.

        If the last instant gives the scheduler work, it has up to 0.1 s more to finish it.
        """
        world, span = self._world, int(decode(seconds, Duration, "advance"))
        clock, schedulers = world.clock, [plane.scheduler for plane in world.planes.values()]
        until = clock.now + span
        if not world.advance(until):
            raise InputError(str(world.loop))
        clock.stop_at(until)
        late = [each for each in schedulers if span and each.busy_since == until]
        while any(each.busy for each in late) and clock.next <= until + _TIME_TO_FINISH:
            world.advance(clock.next)

    def explain(self, pod: Any) -> Explanation:
        """Judge a pod on every node, changing nothing.

        `pod` names a pod, workload or placement that is here, or a manifest or file of any one.
        """
        world = self._world
        if isinstance(pod, str):
            if found := explain_named(world, pod):
                return found
            if not Path(pod).is_file():
                raise missing_pod(world, pod, why_absent(world, pod, world.clock.now))
        return explain_described(world, pod)

    def own_scheduler(self, name: str) -> OwnScheduler:
        """Leave the pods with this `schedulerName` to you."""
        world = self._world
        if name in world.scheduler.profiles or name in world.home.other_schedulers:
            raise InputError(f"there is a scheduler called {name} already")
        world.scheduler.others[name] = lambda: next(iter(world.scheduler.profiles.values()))
        return OwnScheduler(name, world.cluster, world.streams)

    def state(self) -> dict[str, Any]:
        """`{"pods": {"namespace/name": {"node": name or None}}}`, and the keys of other tiers.

        `nodes` is `{name: {"pods": count}}`. Pods that are being deleted are left out of both.
        `clusters` has the same for each member.
        """
        world = self._world
        found = world.home.state()
        for tier in world.hub_tiers:
            found |= tier.state()
        return found | {"clusters": {n: plane.state() for n, plane in world.planes.items() if n}}

    def result(self) -> Result:
        """The results so far. The window is from time 0 until now."""
        now = self._world.clock.now
        return result_of(self._world.run_so_far((0, now), now))
