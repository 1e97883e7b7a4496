"""The DynamicResources plugin. It needs no queue and no loop, so any scheduler can drive it.

It follows Kubernetes' `pkg/scheduler/framework/plugins/dynamicresources/`.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

from sim.cluster.view import NodeInfo, Nodes
from sim.engine.plugins import trusted
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import NO_RESOURCES, ResourceList
from sim.objects.values.selectors import (
    NODE_NAME_FIELD,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
)
from sim.scheduler.framework.interface import (
    ERROR,
    PASS,
    REASON,
    SKIP,
    UNRESOLVABLE,
    UNSCHEDULABLE,
    BuiltIn,
    FailedCycle,
    Reads,
    Refusal,
    is_new_or_relabelled,
)
from sim.scheduler.plugins.normalizing import share_of_highest
from sim.tiers.dra.allocator import (
    MAX_STEPS,
    ChosenDevice,
    ClaimToAllocate,
    Search,
    SearchError,
    SearchTooLong,
)
from sim.tiers.dra.claims import Claims
from sim.tiers.dra.devices import Claim, DeviceUse, Identity
from sim.tiers.dra.inventory import SearchResults
from sim.tiers.dra.reasons import explain_refusal
from sim.tiers.dra.requests import (
    Allocation,
    DeviceClaim,
    ResourceClaim,
    ResourceClaimTemplate,
    Result,
    Results,
)
from sim.tiers.dra.slices import DeviceClass, DeviceTaintRule, ResourceSlice
from sim.util.arrays import Ints, Mask
from sim.util.jit import lean_kernel

_CANNOT_ALLOCATE, _NOT_AVAILABLE, _INVALID_POOLS = (UNRESOLVABLE + n * REASON for n in range(3))
_REASONS = (
    "cannot allocate all claims",
    "resourceclaim not available on the node",
    "invalid resource pools were encountered",
)
_MOST_CONSUMERS, _MOST_CHOICES, _MOST_SEARCHES = 256, 8, 4096


@dataclass(eq=False)
class _State:
    """What the plugin keeps for one pod through one scheduling cycle."""

    pod: Pod
    claims: list[Claim]
    extended: tuple[str, ...]  # The pod asks for these resources, which a class stands behind.
    texts: list[str] = field(default_factory=lambda: list(_REASONS))
    # These claims are allocated already, and their devices ruled out a node.
    unavailable: dict[Claim, None] = field(default_factory=dict)
    reserved: list[Claim] = field(default_factory=list)
    variants: dict[int, tuple[list[Claim], SearchResults]] = field(default_factory=dict)


@trusted
class DynamicResources(BuiltIn):
    """The scheduler plugin that allocates devices to a pod's claims.

    Call `pre_filter` once for a pod, and pass what it returns to the other methods as `state`.
    `reserve` and `unreserve` are exact inverses, and `pre_bind` makes a reservation final.
    """

    reads = Reads.CLUSTER
    watches = (ResourceClaim, ResourceClaimTemplate, ResourceSlice, DeviceClass, DeviceTaintRule)
    may_err = True

    def start(self) -> None:
        self._cluster = self.context.cluster
        self._claims = self._cluster.part(Claims)
        self._inventory = self._claims.inventory
        self._classes = self._cluster.store.all(DeviceClass)
        self._skips_bad_pools = self.context.release.skips_bad_pools
        self._is_quiet = self.context.release.quiet_dra_post_filter
        self._claims.find_extended_resources()

    def configure(self, args: Mapping[str, Any]) -> None:
        if unknown := sorted(args.keys() - {"filterTimeout", "bindingTimeout"}):
            raise ValueError(f"unknown field `{unknown[0]}`")

    def prepare(self, pod: Pod) -> object:
        return None if pod.spec.resource_claims or self._extended(pod.shape) else SKIP

    def pre_enqueue(self, pod: Pod, state: object) -> Refusal | None:
        claims = self._claims.of(pod)
        return Refusal(claims) if isinstance(claims, str) else None

    def pre_filter(self, pod: Pod, state: Any = None) -> Any:
        """Return the state, a Refusal of the whole pod, or SKIP if it asks for no device."""
        claims, extended = self._claims.of(pod), self._extended(pod.shape)
        if isinstance(claims, str):
            return Refusal(claims)
        for claim in claims:
            if claim.in_flight not in (None, pod):
                return Refusal(f"resource claim {claim.key} is in the process of being allocated")
            if len(claim.reserved_for) >= _MOST_CONSUMERS and pod.key not in claim.reserved_for:
                return Refusal("resourceclaim in use")
            if claim.allocation:
                continue
            for name, option in claim.devices.options():
                if option.device_class_name not in self._classes:
                    return Refusal(
                        f"request {name}: device class {option.device_class_name} does not exist"
                    )
        self._inventory.refresh()
        return _State(pod, claims, extended) if claims or extended else SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: object) -> Ints:
        """Return a verdict for each node, which is 0 where the pod's claims can be met.

        The devices of victims stay taken in a what-if, so preemption never frees one.
        """
        if not isinstance(state, _State):
            return np.full(len(nodes), PASS if state is SKIP else UNRESOLVABLE)
        verdicts = self._look_up(nodes.rows, state, "verdicts")
        for claim in state.claims:
            if claim.allocation and (selector := claim.allocation.node_selector):
                unavailable = ~self._cluster.matching(selector)[nodes.rows] & (verdicts == 0)
                if unavailable.any():
                    verdicts[unavailable], state.unavailable[claim] = _NOT_AVAILABLE, None
        return verdicts

    def refuses_when_empty(self, pod: Pod, nodes: Nodes, state: _State) -> Mask:
        """Tell for each node whether the claims would fail even with no device in use."""
        rows = nodes.rows
        kinds = self._inventory.idle_state_of[rows] * 2 ** len(state.extended)
        _, first, inverse = np.unique(kinds + self._variant(rows, state), True, True)
        fits = [
            self._fits(rows[i], {}, _to_allocate(self._unallocated(rows[i], state))) for i in first
        ]
        refused: Mask = ~np.array(fits)[inverse]
        return refused

    def describe(self, reason: int, state: _State) -> list[str]:
        return [state.texts[reason]]

    def details(self, pod: Pod, node: NodeInfo, state: _State) -> list[str]:
        wanted, uses = _to_allocate(self._unallocated(node.row, state)), self._inventory.uses
        fits = partial(self._fits, node.row, uses)
        if fits(wanted):
            return [
                f"claim {claim.key} has devices that are elsewhere" for claim in state.unavailable
            ]
        return list(
            explain_refusal(
                self._inventory.visible_pools[node.row], uses, wanted, self._classes, fits
            )
        )

    def sign(self, shape: Shape) -> Hashable | None:
        return None if shape.spec.resource_claims else ()

    def wakes(self, state: object, other: Shape, arrived: bool) -> bool:
        # A claim that was in flight for the other pod can be shared once that is bound.
        shares = any(entry.resource_claim_name for entry in other.spec.resource_claims)
        return shares if arrived else bool(other.spec.resource_claims or self._extended(other))

    def wakes_on_node(self, state: object, old: Node | None, new: Node | None) -> bool:
        resized = old is not None and new is not None and old.allocatable != new.allocatable
        return resized or is_new_or_relabelled(old, new)

    def post_filter(self, pod: Pod, diagnosis: FailedCycle, state: object) -> Refusal | None:
        """Offer to deallocate a claim that only this pod holds, if it ruled out a node."""
        if diagnosis.prefilter_stopped_before(self.name):
            # Upstream's PreFilter never ran, and its PostFilter fails on the missing state.
            return Refusal("not found", ERROR)
        if not isinstance(state, _State):
            return None if self._is_quiet else Refusal("no new claims to deallocate", UNSCHEDULABLE)
        for claim in state.unavailable:
            if claim.reserved_for.keys() <= {pod.key} and not claim.in_flight:
                diagnosis.remedy = partial(self._claims.deallocate, claim)
                return Refusal("deallocation of ResourceClaim completed", UNSCHEDULABLE)
        return None if self._is_quiet else Refusal("still not schedulable", UNSCHEDULABLE)

    def score(self, pod: Pod, nodes: Nodes, state: object) -> Ints:
        """Prefer nodes that meet earlier `firstAvailable` choices."""
        if not (isinstance(state, _State) and any(_has_choices(c.devices) for c in state.claims)):
            return np.zeros(len(nodes), np.int64)
        if all(claim.allocation for claim in state.claims):
            return np.zeros(len(nodes), np.int64)
        return self._look_up(nodes.rows, state, "scores") + sum(map(_allocated_score, state.claims))

    def normalize_score(self, pod: Pod, scores: Ints, state: object) -> Ints:
        return share_of_highest(scores) if np.count_nonzero(scores) else scores

    def reserve(self, pod: Pod, node: NodeInfo, state: object) -> Refusal | None:
        """Allocate the pod's claims on this node. They are in flight until `pre_bind`."""
        if not isinstance(state, _State):
            return None
        row, node_state = node.row, self._inventory.state_of.item(node.row)
        variant = self._variant(np.array([row]), state).item(0) if state.extended else 0
        claims, answers = self._searches(row, variant, state)
        if node_state not in answers.picks:
            self._search_and_record(row, node_state, claims, answers, state)
        if (picks := answers.picks.get(node_state)) is None:
            return Refusal(_REASONS[0])
        for number, claim in enumerate(claims):
            claim_picks = [pick for pick in picks if pick.claim == number]
            self._claims.allocate(claim, self._allocation(claim_picks, node, claim), pod)
        state.reserved = claims
        return None

    def unreserve(self, pod: Pod, node: NodeInfo, state: object) -> None:
        if isinstance(state, _State):
            for claim in state.reserved:
                if claim.in_flight is pod:
                    self._claims.free_devices(claim)

    def pre_bind(self, pod: Pod, node: NodeInfo, state: object) -> Refusal | None:
        if not isinstance(state, _State):
            return None
        if lost := [claim.key for claim in state.claims if not claim.allocation or claim.deleting]:
            return Refusal(f"resource claim {lost[0]} was released during the binding")
        self._claims.confirm(pod, list(dict.fromkeys(state.claims + state.reserved)))
        return None

    def _extended(self, shape: Shape) -> tuple[str, ...]:
        """List the extended resources that the shape asks for and that a class stands behind."""
        backed, share = self._claims.extended, shape.template.gpu_share
        if not backed:
            return ()
        return tuple(r for r, n in shape.requests.items() if n and r in backed and n != share)

    def _variant(self, rows: Ints, state: _State) -> Ints:
        """Give each row a bit for each such resource that is not in the node's allocatable.

        Those resources need a claim, so nodes with other bits need other searches.
        """
        bits = np.zeros(len(rows), np.int64)
        for bit, name in enumerate(state.extended):
            bits |= (self._cluster.allocatable[rows, self._cluster.column_of[name]] == 0) << bit
        return bits

    def _unallocated(self, row: int, state: _State) -> list[Claim]:
        """List the claims to allocate on a node, including the one for extended resources."""
        claims = [claim for claim in state.claims if not claim.allocation]
        bits = self._variant(np.array([row]), state)[0] if state.extended else 0
        names = tuple(name for bit, name in enumerate(state.extended) if bits >> bit & 1)
        placed = f"{state.pod.key}-extended-resources" in self._claims.all
        if names and not placed:
            claims.append(self._claims.for_extended(state.pod, names))
        return claims

    def _look_up(self, rows: Ints, state: _State, column: str) -> Ints:
        """Return the `verdicts` or the `scores` of these rows, searching where none is known."""
        if not state.extended:
            return self._look_up_variant(rows, 0, state, column)
        variants, values = self._variant(rows, state), np.zeros(len(rows), np.int64)
        for variant in np.unique(variants).tolist():
            which = variants == variant
            values[which] = self._look_up_variant(rows[which], variant, state, column)
        return values

    def _searches(self, row: int, variant: int, state: _State) -> tuple[list[Claim], SearchResults]:
        """Return the claims to allocate, and the results that all pods with such claims share."""
        inventory = self._inventory
        if variant not in state.variants:
            claims = self._unallocated(row, state)
            key: Hashable = (self._skips_bad_pools, *[claim.devices for claim in claims])
            if len(inventory.searches) > _MOST_SEARCHES:
                inventory.searches.clear()
            answers = inventory.searches.get(key) or inventory.searches.setdefault(
                key, SearchResults()
            )
            state.variants[variant] = claims, answers
        claims, answers = state.variants[variant]
        if (more := inventory.state_count - len(answers.verdicts)) > 0:
            answers.verdicts = np.pad(answers.verdicts, (0, 2 * more), constant_values=-1)
            answers.scores = np.pad(answers.scores, (0, 2 * more))
        return claims, answers

    def _look_up_variant(self, rows: Ints, variant: int, state: _State, column: str) -> Ints:
        claims, answers = self._searches(rows.item(0) if len(rows) else 0, variant, state)
        state_of, verdicts = self._inventory.state_of, np.empty(len(rows), np.int64)
        failed: list[int] = []
        while (i := _look_up_known(verdicts, answers.verdicts, state_of, rows)) >= 0:
            node_state = state_of.item(row := rows.item(i))
            answers.verdicts[node_state] = verdict = self._search_and_record(
                row, node_state, claims, answers, state
            )
            if verdict % REASON == ERROR:
                failed.append(node_state)
        for node_state in failed:  # An error names a claim or a pool, so it is not kept.
            answers.verdicts[node_state] = -1
        return verdicts if column == "verdicts" else answers.scores.take(state_of.take(rows))

    def _search_and_record(
        self, row: int, node_state: int, claims: list[Claim], answers: SearchResults, state: _State
    ) -> int:
        """Search one node, keep the devices and score for its state, and return the verdict."""
        try:
            picks = answers.picks[node_state] = self._search(
                row, self._inventory.uses, _to_allocate(claims)
            )
        except SearchError as error:
            state.texts.append(str(error))
            return ERROR + REASON * (len(state.texts) - 1)
        choices = {(p.claim, p.request): p.choice for p in picks or () if "/" in p.request}
        answers.scores[node_state] = sum(_MOST_CHOICES - choice for choice in choices.values())
        if picks is not None:
            return PASS
        has_invalid = self._skips_bad_pools and any(
            visible.duplicate and (visible.complete or visible.complete_elsewhere)
            for visible in self._inventory.visible_pools[row]
        )
        return _INVALID_POOLS if has_invalid else _CANNOT_ALLOCATE

    def _search(
        self, row: int, uses: Mapping[Identity, DeviceUse], wanted: Sequence[ClaimToAllocate]
    ) -> list[ChosenDevice] | None:
        try:
            pools = self._inventory.visible_pools[row]
            return Search(pools, uses, wanted, self._classes, self._skips_bad_pools).run()
        except (SearchTooLong, RecursionError):
            text = (
                f"a search for devices was cut off at {MAX_STEPS:,} steps, and the node refused, so"
                " the pod may wait too long: give the claim fewer choices"
            )
            self.context.warn(text, f"claim {wanted[0].key}")
            return None

    def _fits(
        self, row: int, uses: Mapping[Identity, DeviceUse], wanted: Sequence[ClaimToAllocate]
    ) -> bool:
        try:
            return self._search(row, uses, wanted) is not None
        except SearchError:
            return False

    def _allocation(self, picks: list[ChosenDevice], node: NodeInfo, claim: Claim) -> Allocation:
        results, on_node = [], False
        terms: list[NodeSelectorTerm] = []
        for pick in picks:
            device = self._inventory.visible_pools[node.row][pick.pool_index].devices[
                pick.device_index
            ][0]
            share = "" if pick.consumed is None else claim.key
            consumed = ResourceList(pick.consumed) if pick.consumed else NO_RESOURCES
            results.append(
                Result(pick.request, *device.identity, pick.admin_access, share, consumed)
            )
            on_node = on_node or bool(device.node_selection.node_name)
            if selector := device.node_selection.node_selector:
                terms += selector.node_selector_terms
        return Allocation(
            Results(tuple(results)), _node_selector(node.name if on_node else "", tuple(terms))
        )


@lean_kernel
def _look_up_known(values: Ints, verdicts: Ints, state_of: Ints, rows: Ints) -> int:
    """Copy the known verdicts into `values`. Return the first index that has none, or -1."""
    for at in range(len(rows)):
        values[at] = verdicts[np.uint64(state_of[np.uint64(rows[at])])]
        if values[at] < 0:
            return at
    return -1


@lru_cache(maxsize=8192)
def _node_selector(node: str, terms: tuple[NodeSelectorTerm, ...]) -> NodeSelector | None:
    """Return the selector of the nodes that can use all of an allocation's devices."""
    requirements = dict.fromkeys(
        requirement for term in terms for requirement in term.match_expressions
    )
    fields = dict.fromkeys([Requirement(NODE_NAME_FIELD, "In", (node,))] if node else [])
    fields |= dict.fromkeys(requirement for term in terms for requirement in term.match_fields)
    term = NodeSelectorTerm(tuple(requirements), tuple(fields))
    return NodeSelector((term,)) if requirements or fields else None


@lru_cache(maxsize=1024)
def _has_choices(devices: DeviceClaim) -> bool:
    return any("/" in name for name, _ in devices.options())


def _allocated_score(claim: Claim) -> int:
    """Score the choices of a claim that is allocated already, which count on every node."""
    taken = {each.request for each in claim.allocation.devices.results} if claim.allocation else ()
    return sum(
        _MOST_CHOICES - choice
        for request in claim.devices.requests
        for choice, (name, _) in enumerate(request.options)
        if request.first_available and name in taken
    )


def _to_allocate(claims: list[Claim]) -> list[ClaimToAllocate]:
    return [ClaimToAllocate(claim.key, claim.devices) for claim in claims]
