"""The Karmada operator's kind, which holds the feature gates and the scheduler's flags."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from sim.objects.decoding import NO_LABELS, FrozenMap, Labels, LenientStruct, suggestion
from sim.objects.meta import ObjectMeta
from sim.tiers.multicluster.hub.kinds import HubKind

PRIORITY, PREEMPTION = "PriorityBasedScheduling", "PriorityBasedPreemptiveScheduling"
_ESTIMATOR = "enable-scheduler-estimator"
_FLAGS = (_ESTIMATOR, "feature-gates", "plugins")
_UNMODELLED_FLAGS = ("disable-scheduler-estimator-in-pull-mode", "scheduler-name")
_FLAG_VALUES = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Gates(FrozenMap[bool]):
    """This maps the names of feature gates to whether they are on."""

    __slots__ = ()

    @classmethod
    def parse(cls, value: Any) -> Gates:
        if not isinstance(value, dict) or any(type(on) is not bool for on in value.values()):
            raise ValueError("expected a mapping from names to true or false")
        return cls({str(name): on for name, on in value.items()})


class Component(LenientStruct, frozen=True):
    """This holds the feature gates and flags of one of Karmada's programs."""

    feature_gates: Gates = Gates()
    extra_args: Labels = NO_LABELS

    def __post_init__(self) -> None:
        if self.extra_args.get(_ESTIMATOR, "true").lower() not in _FLAG_VALUES:
            raise ValueError(f'extraArgs.{_ESTIMATOR}: expected "true" or "false"')
        if any(value not in _FLAG_VALUES for value in self._gates_in_flag().values()):
            raise ValueError("extraArgs.feature-gates: expected a list such as A=true,B=false")

    @property
    def gates(self) -> dict[str, bool]:
        """These are the component's gates. Its `feature-gates` flag overrides `featureGates`."""
        return self.feature_gates | {k: _FLAG_VALUES[v] for k, v in self._gates_in_flag().items()}

    def _gates_in_flag(self) -> dict[str, str]:
        listed = filter(str.strip, self.extra_args.get("feature-gates", "").split(","))
        pairs = (each.partition("=") for each in listed)
        return {name.strip(): value.strip().lower() for name, _, value in pairs}


class Components(LenientStruct, frozen=True):
    karmada_scheduler: Component = Component()
    karmada_controller_manager: Component = Component()
    karmada_descheduler: Any = None


class KarmadaSpec(LenientStruct, frozen=True):
    feature_gates: Gates = Gates()
    components: Components = Components()


class Karmada(HubKind, frozen=True, kw_only=True):
    """A Karmada object configures the hub."""

    group: ClassVar[str] = "operator.karmada.io"

    metadata: ObjectMeta = ObjectMeta(name="karmada")
    spec: KarmadaSpec = KarmadaSpec()

    @property
    def gates(self) -> dict[str, bool]:
        """These are the gates in force. A component's setting overrides the global one."""
        components = self.spec.components
        of_components = (
            components.karmada_controller_manager.gates | components.karmada_scheduler.gates
        )
        return self.spec.feature_gates | of_components

    @property
    def by_priority(self) -> bool:
        return self.gates.get(PRIORITY, False)

    @property
    def preempts(self) -> bool:
        return self.by_priority and self.gates.get(PREEMPTION, False)

    @property
    def estimates_by_node(self) -> bool:
        return _FLAG_VALUES[self._flag(_ESTIMATOR, "true").lower()]

    @property
    def plugins(self) -> list[str]:
        """These are the entries of the scheduler's `plugins` flag, as in `*,-ClusterLocality`."""
        return [name.strip() for name in self._flag("plugins", "*").split(",") if name.strip()]

    def enables(self, plugin: str) -> bool:
        listed = self.plugins
        return plugin in listed or ("*" in listed and f"-{plugin}" not in listed)

    def unmodelled(self) -> Iterator[str]:
        """Yield a warning for each setting that has no effect in the simulator."""
        for gate, on in self.gates.items():
            if on and gate not in (PRIORITY, PREEMPTION):
                hint = suggestion(gate, (PRIORITY, PREEMPTION))
                yield f"the feature gate {gate} is not simulated{hint}"
        for flag in self.spec.components.karmada_scheduler.extra_args:
            if flag in _UNMODELLED_FLAGS:
                yield f"the scheduler's flag {flag} is not simulated"
            elif not (flag in _FLAGS or flag.startswith("scheduler-estimator-")) and (
                hint := suggestion(flag.lstrip("-"), _FLAGS)
            ):
                yield f"the scheduler's flag {flag} is passed over{hint}"
        if self.gates.get(PREEMPTION) and not self.by_priority:
            yield f"{PREEMPTION} does nothing without {PRIORITY}"
        if self.spec.components.karmada_descheduler is not None:
            yield "the descheduler is not simulated: replicas stay in a cluster where they wait"

    def _flag(self, name: str, default: str) -> str:
        return self.spec.components.karmada_scheduler.extra_args.get(name, default)
