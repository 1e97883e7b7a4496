"""The scheduler's configuration: its actions, and its tiers of plugins."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any, ClassVar

from msgspec.structs import replace

from sim.objects.decoding import LenientStruct, StrictStruct, suggestion
from sim.objects.meta import KubeObject

ACTIONS = ("enqueue", "allocate", "backfill", "preempt", "reclaim")
_OTHER_ACTIONS = ("shuffle", "gangpreempt", "gangreclaim")
NETWORK_TOPOLOGY = "network-topology-aware"
PLUGINS = (
    "priority",
    "gang",
    "conformance",
    "overcommit",
    "drf",
    "proportion",
    "capacity",
    "predicates",
    "nodeorder",
    "binpack",
    NETWORK_TOPOLOGY,
)
# These are not modelled, but decide neither queues' shares nor victims, so a run goes on.
_PASSED_OVER = (
    "deviceshare",
    "nodegroup",
    "numa-aware",
    "resource-strategy-fit",
    "resourcequota",
    "sla",
    "task-topology",
    "usage",
)
_DECIDE_VICTIMS = ("cdp", "extender", "pdb", "rescheduling", "tdm")
_MODELLED_ARGUMENTS = re.compile(
    r"overcommit-factor|binpack\.(weight|cpu|memory|resources(\..+)?)"
    r"|ancestorReclaimLevel|capacity\.DynamicResourceAllocationEnable"
    r"|weight|hypernode\.binpack\.(cpu|memory|resources(\..+)?|normal-pod\.(enable|fading))"
    r"|((least|most)requested|balancedresource|(node|pod)affinity|tainttoleration|imagelocality"
    r"|podtopologyspread)\.weight"
    r"|predicate\.((Node|Pod)Affinity|TaintToleration|NodePorts|NodeVolumeLimits|VolumeZone"
    r"|PodTopologySpread|VolumeBinding|Cache)Enable"
)
# These switches are not read. With these values they change nothing, and so get no warning.
_NEUTRAL_ARGUMENTS = {"predicate.DynamicResourceAllocationEnable": "true"} | {
    f"predicate.{name}Enable": "false" for name in ("GPUSharing", "GPUNumber", "Proportional")
}


class PluginOption(LenientStruct, frozen=True):
    """One plugin of a tier, with its arguments and the switches of its hooks."""

    name: str
    arguments: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it
    enable_job_order: bool = True
    enable_task_order: bool = True
    enable_queue_order: bool = True
    enable_job_ready: bool = True
    enable_job_pipelined: bool = True
    enabled_sub_job_ready: bool = True
    enable_job_starving: bool = True
    enable_job_enqueued: bool = True
    enable_predicate: bool = True
    enable_node_order: bool = True
    enable_preemptable: bool = True
    enable_reclaimable: bool = True
    enabled_overused: bool = True
    enabled_allocatable: bool = True
    enable_preemptive: bool = True
    enable_hierarchy: bool = False

    def __post_init__(self) -> None:
        for key, value in self.arguments.items():
            wants_number = key.endswith(
                ("weight", "-factor", ".cpu", ".memory", ".fading", "Level")
            )
            if (wants_number or "binpack.resources." in key) and not _is_number(value):
                raise ValueError(f"arguments: {key} must be a number")

    def number(self, key: str, default: float) -> float:
        return float(self.arguments.get(key, default))

    def switch(self, key: str) -> bool:
        """Return a boolean argument, which is on unless it is set to false."""
        return str(self.arguments.get(key, True)).lower() != "false"


class TierOption(StrictStruct, frozen=True):
    plugins: tuple[PluginOption, ...] = ()


class VolcanoConfiguration(KubeObject, frozen=True):
    """The text in the scheduler's ConfigMap, which the readers give as an object of this kind."""

    group: ClassVar[str] = "scheduling.volcano.sh"
    warn_unknown_fields: ClassVar[bool] = True

    actions: str = ""
    tiers: tuple[TierOption, ...] = ()
    configurations: tuple[Any, ...] = ()
    metrics: Any = None  # Only the `usage` plugin, which is not modelled, would read it.

    def __post_init__(self) -> None:
        for name in self.action_names:
            if name not in (known := ACTIONS + _OTHER_ACTIONS):
                raise ValueError(f"actions: unknown action {name}{suggestion(name, known)}")

    @property
    def action_names(self) -> list[str]:
        return [name.strip() for name in self.actions.split(",") if name.strip()]

    def plugin(self, name: str) -> PluginOption | None:
        return next((p for tier in self.tiers for p in tier.plugins if p.name == name), None)

    def without(self, skipped: Collection[str]) -> VolcanoConfiguration:
        """Leave out some plugins. Raise ValueError if a run needs another that is not modelled."""
        tiers = [[each for each in tier.plugins if each.name not in skipped] for tier in self.tiers]
        for option in (option for tier in tiers for option in tier):
            if (name := option.name) == "drf" and option.enable_hierarchy:
                problem = "drf with enableHierarchy decides queues' shares, and is not modelled"
            elif name in _DECIDE_VICTIMS:
                problem = f"the plugin {name} decides victims, and is not modelled"
            elif name not in PLUGINS + _PASSED_OVER:
                problem = f"unknown plugin {name}{suggestion(name, PLUGINS + _PASSED_OVER)}"
            else:
                continue
            raise ValueError(f"tiers: {problem}: go on without it with --skip-plugin {name}")
        return replace(self, tiers=tuple(TierOption(tuple(tier)) for tier in tiers))

    def unmodelled(self) -> Iterator[str]:
        """Name each part of the configuration that the simulator ignores."""
        yield from (f"the action {name}" for name in self.action_names if name not in ACTIONS)
        for option in (option for tier in self.tiers for option in tier.plugins):
            if option.name not in PLUGINS:
                yield f"the plugin {option.name}"
                continue
            for key, value in option.arguments.items():
                if not (
                    _MODELLED_ARGUMENTS.fullmatch(key)
                    or _NEUTRAL_ARGUMENTS.get(key) == str(value).lower()
                ):
                    yield f"the argument {key}"
        if self.configurations:
            yield "the actions' own configurations"


def _is_number(value: Any) -> bool:
    try:
        return 0 <= float(value) < 2**31
    except (TypeError, ValueError):
        return False


def _tier(*names: str) -> TierOption:
    return TierOption(tuple(map(PluginOption, names)))


DEFAULT = VolcanoConfiguration(
    actions="enqueue, allocate, backfill",
    tiers=(
        _tier("priority", "gang", "conformance"),
        _tier("overcommit", "drf", "predicates", "proportion", "nodeorder"),
    ),
)
