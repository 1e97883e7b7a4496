"""The HyperNode kind, and the fields by which a group or a part of it asks for a tier."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import ClassVar, Literal

from sim.objects.decoding import LenientStruct
from sim.objects.meta import Count, KubeObject
from sim.objects.values.selectors import LabelSelector

MODE = "volcano.sh/network-topology-mode"
HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"


class NetworkTopology(LenientStruct, frozen=True):
    """How far apart the pods of a group may be."""

    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: Count | None = None
    highest_tier_name: str = ""

    def __post_init__(self) -> None:
        if self.highest_tier_name and self.highest_tier_allowed is not None:
            raise ValueError("give either highestTierAllowed or highestTierName, not both")

    @classmethod
    def of(cls, marks: Mapping[str, str], tier_key: str = HIGHEST_TIER) -> NetworkTopology | None:
        """Read annotations or labels. As in Volcano, a value that makes no sense is left out."""
        if MODE not in marks and tier_key not in marks:
            return None
        tier = marks.get(tier_key, "")
        return cls(
            "soft" if marks.get(MODE, "").lower() == "soft" else "hard",
            int(tier) if tier.isdecimal() and len(tier) < 10 else None,
        )


class SubGroupPolicy(LenientStruct, frozen=True):
    """A rule that splits a group's pods into smaller gangs, by the values of some labels."""

    name: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: Count = 1
    min_sub_groups: Count = 0
    network_topology: NetworkTopology | None = None


class ExactMatch(LenientStruct, frozen=True):
    name: str


class RegexMatch(LenientStruct, frozen=True):
    pattern: str

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise ValueError(f"pattern: {error}") from None


class MemberSelector(LenientStruct, frozen=True):
    exact_match: ExactMatch | None = None
    regex_match: RegexMatch | None = None
    label_match: LabelSelector | None = None

    def __post_init__(self) -> None:
        if [self.exact_match, self.regex_match, self.label_match].count(None) != 2:
            raise ValueError("give one of exactMatch, regexMatch and labelMatch")


class Member(LenientStruct, frozen=True):
    type: Literal["Node", "HyperNode"]
    selector: MemberSelector

    def __post_init__(self) -> None:
        if self.type == "HyperNode" and not self.selector.exact_match:
            raise ValueError("selector: a member of type HyperNode needs exactMatch")


class HyperNodeSpec(LenientStruct, frozen=True):
    tier: Count
    tier_name: str = ""
    members: tuple[Member, ...] = ()


class HyperNode(KubeObject, frozen=True, kw_only=True):
    """A set of nodes that are close on the network, such as a rack. A lower tier is closer."""

    group: ClassVar[str] = "topology.volcano.sh"
    warn_unknown_fields: ClassVar[bool] = True

    spec: HyperNodeSpec
