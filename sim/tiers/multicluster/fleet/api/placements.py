"""The kinds ClusterResourcePlacement and ResourcePlacement."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec

from sim.engine.api.kinds import kind_of
from sim.objects.decoding import Document, StrictStruct
from sim.objects.meta import Find
from sim.objects.values.selectors import LabelSelector
from sim.tiers.multicluster.fleet.api.policy import Policy, check_labels, check_policy, check_update
from sim.tiers.multicluster.hub.kinds import HubKind

WITH_RESOURCES, WITH_SELECTORS = "NamespaceWithResources", "NamespaceWithResourceSelectors"

# This says whether a kind is namespaced, for common kinds that the simulator does not decode.
_NAMESPACED = dict.fromkeys(
    ("Pod", "ConfigMap", "Secret", "ServiceAccount", "Role", "RoleBinding", "Ingress"), True
) | dict.fromkeys(("ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition"), False)


class ResourceSelector(StrictStruct, frozen=True):
    """A resource selector picks objects on the hub by kind, and by name or labels."""

    kind: str
    group: str = ""
    version: str = "v1"
    name: str = ""
    label_selector: LabelSelector | None = None
    selection_scope: Literal[
        "NamespaceWithResources", "NamespaceOnly", "NamespaceWithResourceSelectors"
    ] = "NamespaceWithResources"

    @property
    def of_namespaces(self) -> bool:
        return self.kind == "Namespace" and not self.group

    @property
    def namespaced(self) -> bool | None:
        """This says whether the selected kind is namespaced. It is None for an unknown kind."""
        version = f"{self.group}/{self.version}".lstrip("/")
        kind = kind_of(Document({"apiVersion": version, "kind": self.kind}, ""))
        return kind.namespaced if kind else _NAMESPACED.get(self.kind)


class Strategy(StrictStruct, frozen=True):
    """The rollout strategy is not simulated, but a change to it wakes the placement."""

    type: Literal["", "RollingUpdate", "External"] = "RollingUpdate"
    apply_strategy: dict[str, Any] | None = None
    delete_strategy: dict[str, Any] | None = None
    report_back_strategy: dict[str, Any] | None = None
    rolling_update: dict[str, Any] | None = None

    @property
    def needs_manual_step(self) -> bool:
        """This is true if Fleet would not apply the copies without some further step."""
        return self.type == "External" or (self.apply_strategy or {}).get("type") == "ReportDiff"


class PlacementSpec(StrictStruct, frozen=True):
    resource_selectors: Annotated[
        tuple[ResourceSelector, ...], msgspec.Meta(min_length=1, max_length=100)
    ]
    policy: Policy | None = None
    strategy: Strategy = Strategy()
    revision_history_limit: int = 10
    status_reporting_scope: str = ""


class AnyPlacement(HubKind, frozen=True, kw_only=True):
    """This is the base of both kinds of placement, which differ only in their scope."""

    group: ClassVar[str] = "placement.kubernetes-fleet.io"

    spec: PlacementSpec

    @property
    def policy(self) -> Policy:
        return self.spec.policy or Policy()

    @property
    def target_namespace(self) -> str:
        """This is the namespace in which the selectors look for namespaced kinds, if any."""
        if self.namespaced:
            return self.namespace
        for selector in self.spec.resource_selectors:
            if selector.selection_scope == WITH_SELECTORS and selector.of_namespaces:
                return selector.name
        return ""

    def check(self, find: Find) -> None:
        if len(self.name) > 63:
            raise ValueError("metadata.name: is longer than 63 characters")
        check_policy(self.policy, "spec.policy")
        for number, selector in enumerate(self.spec.resource_selectors):
            self._check_selector(selector, f"spec.resourceSelectors[{number}]")

    def check_update(self, old: Self) -> None:
        check_update(old.spec.policy, self.spec.policy, "spec.policy")

    def _check_selector(self, selector: ResourceSelector, path: str) -> None:
        if selector.name and selector.label_selector:
            raise ValueError(f"{path}.labelSelector: cannot be given with a name")
        check_labels(selector.label_selector, f"{path}.labelSelector")
        if self.namespaced and selector.namespaced is False:
            raise ValueError(f"{path}.kind: a {selector.kind} needs a ClusterResourcePlacement")
        if selector.namespaced and not self.target_namespace:
            raise ValueError(
                f"{path}.kind: a {selector.kind} is namespaced: "
                "select its Namespace, or use a ResourcePlacement"
            )
        if selector.of_namespaces and selector.selection_scope == WITH_SELECTORS:
            namespaces = sum(each.of_namespaces for each in self.spec.resource_selectors)
            if namespaces > 1 or not selector.name:
                raise ValueError(
                    f"{path}.selectionScope: {WITH_SELECTORS} takes exactly one namespace, by name"
                )


class ClusterResourcePlacement(AnyPlacement, frozen=True):
    """This placement is cluster-scoped. It selects namespaces and other cluster-scoped objects."""


class ResourcePlacement(AnyPlacement, frozen=True):
    """This placement selects objects in its own namespace."""

    namespaced: ClassVar[bool] = True
