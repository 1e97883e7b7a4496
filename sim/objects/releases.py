"""The Kubernetes releases that are modelled. Each is the one before it, with its changes.

The default plugins follow `pkg/scheduler/apis/config/v1/default_plugins.go`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

_NUMBERS = re.compile(r"v?(\d{1,4})\.(\d{1,4})(?!\d)")

Plugins = tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Release:
    """A `Release` says what one release of Kubernetes does, with its default feature gates.

    The parts read it when they are configured, and none of them looks at `version`. Each switch
    is off in the oldest release.
    """

    version: str
    # This is the default `multiPoint` list in order, as names with their score weights.
    default_plugins: Plugins
    # These plugins score only if a configuration names them at the score point.
    unscored: tuple[str, ...] = ()

    # The cycle
    heap_ties: bool = False  # Of equal totals, the root of a heap wins, and nothing is drawn.
    batching: bool = False  # A pod may take its node from the ranking of a like pod before it.
    batch_rescoring: bool = False  # That goes on while the last node has room.
    pod_groups: bool = False  # The pods of a PodGroup are scheduled together.
    # Scores and filters
    balance_change: bool = False  # BalancedAllocation scores the change that the pod makes.
    image_volumes: bool = False  # ImageLocality adds up the images of volumes too.
    image_volumes_raise_limit: bool = False  # Each also raises the sum that earns the top score.
    storage_capacity_score: bool = False
    requires_csi_drivers: bool = False  # `preventPodSchedulingIfMissing` has an effect.
    # Devices
    skips_bad_pools: bool = False  # An incomplete or invalid pool serves nothing.
    # Each class has an implicit extended resource, init containers reuse devices, and the
    # resource scores count devices.
    beta_extended_resources: bool = False
    # The queue
    wakes_on_existing_anti_affinity: bool = False  # A pod wakes those that it kept off as it goes.
    wakes_on_any_anti_affinity_term: bool = False  # Otherwise a pod must match all of them.
    gated_nominations: bool = False  # A gated pod's nomination holds its room.
    # Messages
    quiet_dra_post_filter: bool = False
    reports_preemption: bool = False  # The message of a pod that preempts names the node.
    # Admission
    pod_level_resize: bool = False  # The status of a pod-level resize counts.
    late_pod_level_defaults: bool = False  # Pod-level requests see what a LimitRange has added.
    # Controllers
    stateful_max_unavailable: bool = False  # A StatefulSet may replace several pods at once.


def _with_plugin(plugins: Plugins, name: str, weight: int, after: str = "") -> Plugins:
    """Set a plugin's weight or, with `after`, insert a new plugin there."""
    if not after:
        return tuple((dict(plugins) | {name: weight}).items())
    place = [known for known, _ in plugins].index(after) + 1
    return (*plugins[:place], (name, weight), *plugins[place:])


_V34 = Release(
    "1.34",
    default_plugins=(
        ("SchedulingGates", 0),
        ("PrioritySort", 0),
        ("NodeUnschedulable", 0),
        ("NodeName", 0),
        ("TaintToleration", 3),
        ("NodeAffinity", 2),
        ("NodePorts", 0),
        ("NodeResourcesFit", 1),
        ("VolumeRestrictions", 0),
        ("NodeVolumeLimits", 0),
        ("VolumeBinding", 0),
        ("VolumeZone", 0),
        ("PodTopologySpread", 2),
        ("InterPodAffinity", 2),
        ("DynamicResources", 0),
        ("DefaultPreemption", 0),
        ("NodeResourcesBalancedAllocation", 1),
        ("ImageLocality", 1),
        ("DefaultBinder", 0),
    ),
    unscored=("DynamicResources",),
)
_V35 = replace(
    _V34,
    version="1.35",
    default_plugins=_with_plugin(_V34.default_plugins, "DynamicResources", 2),
    unscored=(),
    heap_ties=True,
    batching=True,
    skips_bad_pools=True,
)
_V36 = replace(
    _V35,
    version="1.36",
    default_plugins=_with_plugin(_V35.default_plugins, "NodeDeclaredFeatures", 0, "DefaultBinder"),
    balance_change=True,
    image_volumes=True,
    beta_extended_resources=True,
    wakes_on_existing_anti_affinity=True,
    pod_level_resize=True,
)
_V37 = replace(
    _V36,
    version="1.37",
    batch_rescoring=True,
    pod_groups=True,
    image_volumes_raise_limit=True,
    storage_capacity_score=True,
    requires_csi_drivers=True,
    wakes_on_any_anti_affinity_term=True,
    gated_nominations=True,
    quiet_dra_post_filter=True,
    reports_preemption=True,
    late_pod_level_defaults=True,
    stateful_max_unavailable=True,
)
RELEASES = {release.version: release for release in (_V34, _V35, _V36, _V37)}
DEFAULT_RELEASE = _V34

# These say how the releases that are not modelled differ from their neighbours that are.
_DIFFERENCES = {
    "1.31": "it has no queueing hints, so more events wake a waiting pod",
    "1.32": "a woken pod waits out its backoff, pods without requests get a balance score, "
    "and a resize in progress does not count",
    "1.33": "it has no DRA, pod-level requests and sidecars' host ports do not count, "
    "and some messages are worded otherwise",
    "1.38": "an empty selector counts in topology spread and in preemption's budgets, "
    "and a bad DRA pool refuses only its own node",
}


class Version(NamedTuple):
    """The first two numbers of a version, which compare as numbers."""

    major: int
    minor: int

    @classmethod
    def of(cls, text: object) -> Self | None:
        """Read text such as `v1.35.2-eks-f69f56f`. Return None for any other, such as `fake`."""
        found = _NUMBERS.match(text) if isinstance(text, str) else None
        return cls(int(found[1]), int(found[2])) if found and found[1] != "0" else None

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


def _version(text: str) -> Version:
    return Version(*map(int, text.split(".")))


def nearest(version: Version) -> Release:
    """Return the release that stands for a cluster of this version."""
    oldest, *_, newest = map(_version, RELEASES)
    return RELEASES[str(min(max(version, oldest), newest))]


def unmodelled_warning(version: Version) -> str | None:
    """Say what differs if a cluster's version is not modelled."""
    release = nearest(version)
    if str(version) == release.version:
        return None
    is_newer, used = version > _version(release.version), _version(release.version)
    # An older cluster lacks every change since, and those before the first entry are not listed.
    low, high = (used, version) if is_newer else (version, used)
    differences = [
        f"in {name}{' and later' if is_newer else ' and earlier'} {text}"
        for name, text in _DIFFERENCES.items()
        if low <= _version(name) <= high
    ]
    if str(version) not in _DIFFERENCES:
        differences.append("other differences are not known")
    return (
        f"the cluster runs Kubernetes {version}, and is simulated as {release.version}: "
        + "; ".join(differences)
    )


class ReleaseName(str):
    """The value of the `kubernetes` setting, which is a key of `RELEASES`."""

    __slots__ = ()

    @classmethod
    def parse(cls, value: Any) -> Self:
        # YAML reads an unquoted 1.36 as a number.
        name = str(Version.of(str(value) if isinstance(value, float) else value))
        if name not in RELEASES:
            choices = ", ".join(RELEASES)
            raise ValueError(f"unsupported release {str(value)[:40]!r} (the choices are {choices})")
        return cls(name)
