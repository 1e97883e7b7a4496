"""What a run assumes where Kubernetes objects are silent."""

from __future__ import annotations

from typing import Literal

from sim.objects.decoding import StrictStruct
from sim.objects.values.duration import MILLISECOND, SECOND, Duration


class Latency(StrictStruct, frozen=True):
    cycle: Duration = Duration(3_500_000)
    topology_cycle: Duration = Duration(13 * MILLISECOND)  # for a pod with spread or pod affinity
    binding: Duration = Duration(5 * MILLISECOND)
    startup: Duration = Duration(0)  # from binding until the pod is ready and its run time starts
    node_monitor_grace: Duration = Duration(50 * SECOND)  # until a failed node is noticed
    rollout_step: Duration = Duration(50 * MILLISECOND)  # until a rollout learns of a ready pod
    session: Duration = Duration(SECOND)  # from one of Volcano's to the next


class Settings(StrictStruct, frozen=True):
    # `fixed` draws one order of the nodes from the seed for the whole run; `name` needs no seed.
    tie_break: Literal["random", "fixed", "name"] = "random"
    # What becomes of a trace's or generator's pod that is preempted or evicted.
    victims: Literal["requeue", "lost"] = "requeue"
    # `drop` withdraws a trace's or generator's pod as soon as it finds no node.
    unschedulable: Literal["wait", "drop"] = "wait"
    # Plugins that a configuration names and the run goes on without.
    skip_plugins: tuple[str, ...] = ()
    latency: Latency = Latency()
