"""Whether some workloads fit into a cluster, and how many more copies of them would."""

from __future__ import annotations

import copy
import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sim.controllers.volumes import make_claim
from sim.engine.store import Store
from sim.inputs.loading import read_documents
from sim.metrics.plain import Data
from sim.objects.duration import SECOND, format_duration
from sim.objects.errors import InputError
from sim.objects.node import Node
from sim.objects.pod import Pod
from sim.objects.podspec import ClaimSource, Volume
from sim.objects.quantity import PODS, unit_size
from sim.objects.shape import Shape
from sim.objects.workloads import StatefulSet
from sim.report.text import count
from sim.running import Experiment, Span
from sim.studies.fitting.cluster import StillCluster
from sim.studies.fitting.mix import Part, prepared
from sim.world import fewer_collections

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_PODS = 100_000  # in further copies, unless the user says how many to try
_BESIDE_THE_POINT = re.compile("runs for ever|the input has no pods")  # of a run's warnings


class Fit:
    """What `fit` found. It is true if the workloads fit."""

    def __init__(self, summary: Data) -> None:
        self._summary = summary

    def __bool__(self) -> bool:
        return bool(self._summary["fits"])

    @property
    def more_copies(self) -> int:
        """How many more whole copies fit. If `runs_out` is None, at least so many do."""
        return int(self._summary["more_copies"])

    @property
    def runs_out(self) -> str | None:
        """What refuses the first copy that does not fit, such as `Insufficient cpu`."""
        cause: str | None = self._summary["runs_out"]
        return cause

    @property
    def pods(self) -> DataFrame:
        """A row for each pod of the workloads, with its node or the reason that it has none."""
        return self._frame("pods", ["pod", "workload", "node", "pool", "zone", "message"])

    @property
    def victims(self) -> DataFrame:
        """A row for each pod that the workloads would preempt."""
        return self._frame("victims", ["pod", "workload", "priority", "node"])

    def summary(self) -> Data:
        """Plain JSON data. Amounts are cores, GiB or devices."""
        return copy.deepcopy(self._summary)

    def __repr__(self) -> str:
        from sim.report import blocks, fit_page

        return blocks.as_text(*fit_page.overview(self._summary))

    def _repr_html_(self) -> str:
        from sim.report import fit_page, page

        return page.fragment(*fit_page.overview(self._summary))

    def _frame(self, name: str, columns: list[str]) -> DataFrame:
        import pandas as pd

        return pd.DataFrame(self._summary[name], columns=columns)


def fit(
    *workloads: Any,
    into: Any,
    preempt: bool = False,
    max_copies: int | None = None,
    seed: int = 0,
    until: Span | None = None,
    load: float | None = None,
    repack: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Iterable[Any] = (),
    allow_python: bool = False,
) -> Fit:
    """Schedule `workloads` (manifests or paths) into a cluster, then copies until one is refused.

    `into` is what `run` takes, or a list of it. Workloads that would preempt other pods fit only
    with `preempt`. The other options are those of `run`. Raise InputError for bad input.
    """
    if max_copies is not None and (type(max_copies) is not int or max_copies < 0):
        raise InputError(f"max copies: expected a whole number from 0, not {max_copies!r}")
    experiment = Experiment.of(
        into if isinstance(into, list | tuple) else [into],
        until=until,
        load=load,
        repack=repack,
        settings=settings,
        plugins=plugins,
        allow_python=allow_python,
    )
    with fewer_collections():
        return Fit(_study(workloads, experiment, seed, preempt, max_copies))


def _study(
    workloads: tuple[Any, ...], experiment: Experiment, seed: int, preempt: bool, most: int | None
) -> Data:
    cluster = StillCluster(experiment, seed)
    store, ledger = cluster.world.store, cluster.world.ledger
    pending = sorted(key for key, pod in store.pods.items() if not pod.node)
    if not store.all(Node):
        raise InputError(f"{', '.join(experiment.sources[:3]) or 'into'}: has no nodes")
    if cluster.time:
        ledger.warn(f"the cluster is taken as it is at {format_duration(cluster.time / SECOND)}")
    if strays := cluster.world.controllers.watchdog.strays:
        ledger.warn(strays)

    titles = _apply(workloads, cluster)
    pods = list(titles)
    first = _settled(cluster, pods, set(pods), preempt)
    summary: Data = {
        "format": 1,
        "fits": first.fits,
        "preempt": preempt,
        "nodes": len(store.all(Node)),
        "pods": [_row(pod, titles[pod], store, first.refusals) for pod in pods],
        "victims": [
            {"pod": v.key, "workload": v.shape.workload, "priority": v.priority, "node": v.node}
            for v in first.victims
        ],
        "already_pending": pending,
    }
    # A node has one pod of a DaemonSet, however many copies there are of the rest.
    copied = [pod for pod in pods if not titles[pod].startswith("daemonset/")]
    summary["resources"] = _resources(cluster, copied or pods)
    most = max(1, MOST_PODS // max(1, len(copied))) if most is None else most
    more, last, own = 0, first, set(pods)
    while last.fits and copied and more < most:
        made = [_copy_of(pod, more + 2, store) for pod in copied]
        own.update(made)
        cluster.schedule()
        last = _settled(cluster, made, own, preempt)
        more += last.fits
    cause, message = (None, None) if last.fits else last.cause
    return summary | {
        "more_copies": more,
        "pods_in_a_copy": len(copied),
        "runs_out": cause,
        "message": message,
        "warnings": [text for text in ledger.warnings if not _BESIDE_THE_POINT.search(text)],
    }


def _apply(workloads: tuple[Any, ...], cluster: StillCluster) -> dict[Pod, str]:
    """Have the controllers make the pods. Return each one's workload."""
    world = cluster.world
    flat = [each for item in workloads for each in (item if type(item) is list else [item])]
    given = read_documents(flat, world.ledger.warn)
    documents, parts = prepared(given, world.store, world.ledger.warn)
    made: list[Pod] = []
    world.store.on_created.append(made.append)
    world.apply(documents)
    cluster.schedule()
    world.store.on_created.remove(made.append)
    made += cluster.announced()

    by_name = {f"{kind.lower()}/{space}/{name}": p for p in parts for kind, space, name in [p.key]}
    owned = {pod: by_name[name] for pod in made if (name := _maker(pod)) in by_name}
    sizes = Counter[Part](owned.values())
    for part in parts:
        if sizes[part] < (part.pods or 0):
            problem = f"makes {sizes[part]:,} of its {count(part.pods or 0, 'pod')}"
            raise InputError(f"{part.title}: {problem}: its selector matches pods that are there")
        if not sizes[part]:
            world.ledger.warn("makes no pods here", part.title)
    if not owned:
        where = given[0].source if given else "the workloads"
        hints = "".join(f"; {text}" for text in world.ledger.warnings[-1:] if given)
        raise InputError(f"{where}: there are no pods to fit{hints}")
    return {pod: part.title for pod, part in owned.items()}


def _maker(pod: Pod) -> str:
    return pod.shape.workload if pod.shape.template.owner else f"pod/{pod.key}"


@dataclasses.dataclass(frozen=True)
class _Outcome:
    fits: bool
    refusals: dict[Pod, tuple[str, str]]
    victims: list[Pod]
    cause: tuple[str, str] = ("", "")


def _settled(cluster: StillCluster, pods: list[Pod], own: set[Pod], preempt: bool) -> _Outcome:
    """Of pods that have had their first try."""
    before = cluster.refusals(pods)
    if not before and not cluster.victims:
        return _Outcome(True, {}, [])
    cluster.settle()
    after = cluster.refusals([pod for pod in pods if not pod.gone])
    after |= dict.fromkeys(
        (pod for pod in pods if pod.gone), ("", "it is preempted by another of these pods")
    )
    victims, cluster.victims = cluster.victims, []
    if not after and own.isdisjoint(victims) and (preempt or not victims):
        return _Outcome(True, {}, victims)
    causes = Counter(each for each in after.values() if each[0])
    causes = causes or Counter(each for each in before.values() if each[0])
    unknown = next(iter(after.values()), ("", "there is room only if pods are preempted"))[1]
    return _Outcome(
        False, after, victims, max(causes, key=causes.__getitem__, default=(unknown,) * 2)
    )


def _copy_of(pod: Pod, number: int, store: Store) -> Pod:
    """One more replica: it has the same labels and owner, so spread and affinity count it."""
    name = store.free_name(pod.namespace, f"{pod.name}-copy-{number}")
    made = Pod(name, _with_own_claims(pod.shape, name, store))
    made.resubmits = True  # which keeps it from its owner, who would find it one too many
    store.create(made)
    return made


def _with_own_claims(shape: Shape, pod: str, store: Store) -> Shape:
    owner = shape.template.owner
    if owner is None or owner.kind != "StatefulSet":
        return shape
    wanted = store.all(StatefulSet)[f"{shape.namespace}/{owner.name}"].spec.volume_claim_templates
    claims = {c.name: make_claim(store, shape.namespace, f"{c.name}-{pod}", c.spec) for c in wanted}
    if not claims:
        return shape
    volumes = tuple(
        Volume(each.name, ClaimSource(claims[each.name])) if each.name in claims else each
        for each in shape.spec.volumes
    )
    spec = replace(shape.spec, volumes=volumes)
    return Shape(dataclasses.replace(shape.template, spec=spec), spec)


def _row(pod: Pod, title: str, store: Store, refusals: dict[Pod, tuple[str, str]]) -> Data:
    node = None if pod in refusals else store.all(Node).get(pod.node or "")
    return {
        "pod": pod.key,
        "workload": title,
        "node": node and node.name,
        "pool": node and node.pool,
        "zone": (node and node.zone) or None,
        "message": refusals[pod][1] if pod in refusals else None,
    }


def _resources(cluster: StillCluster, pods: list[Pod]) -> Data:
    asked: Counter[str] = Counter()
    for pod in pods:
        asked.update(pod.shape.requests)
    asked[PODS] = len(pods)
    free = cluster.free(pods)
    return {
        name: {"requested": amount / unit_size(name), "free": float(free[name]) / unit_size(name)}
        for name, amount in (+asked).items()
    }
