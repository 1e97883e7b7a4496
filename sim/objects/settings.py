"""The settings of a run, which cover what Kubernetes objects do not say."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec

from sim.objects.decoding import StrictStruct
from sim.objects.pods.shape import Shape
from sim.objects.releases import ReleaseName
from sim.objects.values.duration import MILLISECOND, SECOND, Duration


class Latency(StrictStruct, frozen=True):
    """How long each step of the control plane takes in simulated time."""

    cycle: Duration = Duration(3_500_000)
    # A pod with topology spread or pod affinity takes this long instead of `cycle`.
    topology_cycle: Duration = Duration(13 * MILLISECOND)
    binding: Duration = Duration(5 * MILLISECOND)
    # This passes between a pod's binding and its being ready, when its run time starts.
    startup: Duration = Duration(0)
    # With this, a pod that has no run time is ready no sooner than its probes allow.
    probes: bool = True
    # This passes between an autoscaler's order of a node and the node's being ready.
    node_startup: Duration = Duration(60 * SECOND)
    # A failed node is noticed after this long.
    node_monitor_grace: Duration = Duration(50 * SECOND)
    # A rollout learns of a ready pod after this long.
    rollout_step: Duration = Duration(50 * MILLISECOND)
    session: Duration = Duration(SECOND)  # This passes between two of Volcano's sessions.

    def of_cycle(self, shape: Shape) -> int:
        return self.topology_cycle if shape.spread or shape.has_pod_affinity else self.cycle


class Settings(StrictStruct, frozen=True):
    """A scenario's `settings` section."""

    # Without this, each cluster has the release that its nodes show.
    kubernetes: ReleaseName | None = None
    # `release` does as the real scheduler does, which is `random` in the oldest release.
    # `fixed` draws one order of the nodes from the seed for the whole run; `name` needs no seed.
    tie_break: Literal["release", "random", "fixed", "name"] = "release"
    # This says what becomes of a trace's or generator's pod that is preempted or evicted.
    victims: Literal["requeue", "lost"] = "requeue"
    # `drop` withdraws a trace's or generator's pod as soon as it finds no node.
    unschedulable: Literal["wait", "drop"] = "wait"
    # This scheduler places the jobs of tables and generators that have `gang: true`.
    gangs: Literal["volcano", "kubernetes"] = "volcano"
    # The run goes on without these plugins, although a configuration names them.
    skip_plugins: tuple[str, ...] = ()
    currency: Annotated[str, msgspec.Meta(min_length=1, max_length=12)] = "USD"  # It names prices.
    latency: Latency = Latency()
