"""The parts of one cluster, wired together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sim.cluster.state import Cluster
from sim.controllers.manager import Controllers
from sim.engine.api.store import Store
from sim.engine.api.transaction import Transaction, delete
from sim.engine.component import Component
from sim.engine.ledger import OpenWait, Pending
from sim.engine.streams import Streams
from sim.objects.decoding import Document, decode
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.releases import RELEASES, Release, Version, nearest, unmodelled_warning
from sim.objects.settings import Settings
from sim.objects.validation.unmodelled import BYPASSES_SCHEDULER
from sim.objects.values.quantity import PODS
from sim.runtime.release_detection import highest_version
from sim.scheduler.config import configuration as config
from sim.scheduler.config.profile_patch import Profile, amended
from sim.scheduler.config.registry import Registry
from sim.scheduler.explain.findings import still_waiting
from sim.scheduler.framework.profile import RunningProfile
from sim.scheduler.scheduler import Scheduler
from sim.tiers.base import ClusterTier, SchedulerTier, TierContext
from sim.tiers.dra.plugin import DynamicResources
from sim.tiers.registry import TIERS

Commit = Callable[[], None]  # It carries out a change that has been validated.
# The default spreading only scores, so it need not be prepared.
_FILTERS_ALONE = {
    "profiles": [
        {
            "plugins": {"score": {"disabled": [{"name": "*"}]}},
            "pluginConfig": [{"name": "PodTopologySpread", "args": {"defaultingType": "List"}}],
        }
    ]
}


class ControlPlane(Component):
    """One cluster: its store, its nodes as columns, kube-scheduler, the controllers and the tiers.

    The default cluster, to which objects go unless they name a member, has the empty name.
    """

    def __init__(
        self, name: str, store: Store, streams: Streams, settings: Settings, registry: Registry
    ) -> None:
        self.name = name
        self.store = store
        self.streams = streams
        if settings.kubernetes:
            store.admission = store.admission.of_release(RELEASES[settings.kubernetes])
        self._version: Version | None = None  # This is the highest that the input has shown.
        self.cluster = Cluster(store)
        registry.provide(DynamicResources)
        self.scheduler = Scheduler(self.cluster, streams, settings)
        self.controllers = Controllers(store, streams, settings)
        self.scheduler.lookahead.only_runs = self.controllers.kubelet.only_runs
        context = partial(
            TierContext,
            store=store,
            cluster=self.cluster,
            streams=streams,
            settings=settings,
            dry_run=self.scheduler.dry_run,
            default_filters=self._default_filters,
            fits_no_node=self._fits_no_node,
            users_sort_key=lambda: next(iter(self.scheduler.profiles.values())).users_sort_key,
            controllers=self.controllers,
            scale=self.controllers.scale,
        )
        tiers = [
            tier(context(evict=partial(self.controllers.evict, by=tier.title)))
            for tier in TIERS
            if issubclass(tier, ClusterTier)
        ]
        self.tiers = tiers[::-1]  # This is the order in which a pod meets them.
        self.other_schedulers = {
            tier.scheduler_name: tier for tier in tiers if isinstance(tier, SchedulerTier)
        }
        for scheduler_name, tier in self.other_schedulers.items():
            self.scheduler.others[scheduler_name] = tier.profile
        # A watch starts with the first pod that passes its test, which is all that these are for.
        self._pods_of = {
            tier: store.watch_pods(start=partial(_names_scheduler, scheduler_name))
            for scheduler_name, tier in self.other_schedulers.items()
        }
        self._own_pods = store.watch_pods(
            start=lambda s: s.spec.scheduler_name in self.scheduler.profiles
        )
        self._settings = settings
        self._registry = registry
        self._configuration = config.Configuration()
        self._configured_by = "the defaults"
        self.scheduler.configure(
            self._setup(self._configuration, registry, self._configured_by, store.release)
        )

    def prepare_apply(
        self, documents: Sequence[Document], profiles: Sequence[Profile] = ()
    ) -> Commit:
        """Validate the input and return what commits it. Raise InputError if it is bad."""
        configurations = [each for each in documents if each.kind == config.KIND]
        if configurations:
            documents = [each for each in documents if each.kind != config.KIND]
        version, release = self._version, self.store.release
        if not self._settings.kubernetes and (shown := highest_version(documents)):
            version = max(shown, version or shown)
            release = nearest(version)
        is_new = release is not self.store.release
        configure = self._prepare_configuration(configurations, profiles, release)
        transaction = Transaction(self.store, documents, release if is_new else None)
        for tier in self.tiers:
            tier.check(documents)

        def commit() -> None:
            self._version = version
            if is_new:
                self.store.admission = self.store.admission.of_release(release)
            configure()
            transaction.commit()
            for nominee, node in transaction.nominated:
                is_ours = nominee.spec.scheduler_name in self.scheduler.profiles
                if nominee.spec.scheduling_gates and not release.gated_nominations:
                    continue
                if is_ours and node in self.store.all(Node) and not (nominee.gone or nominee.node):
                    self.scheduler.nominations.add(nominee, self.cluster.row_of[node])
            if pod := next(filter(self._overfills, transaction.pinned), None):
                self.store.ledger.warn(BYPASSES_SCHEDULER, f"Pod {pod.key}")
            self.controllers.watchdog.progress()

        return commit

    def delete(self, documents: Sequence[Document], graceful: bool) -> list[Document]:
        """Delete objects, and return the documents that name nothing."""
        if any(each.kind == config.KIND for each in documents):
            self.prepare_apply([Document({"kind": config.KIND}, "the defaults")])()
        return delete(self.store, [d for d in documents if d.kind != config.KIND], graceful)

    def state(self) -> dict[str, Any]:
        nodes = {key: pod.node for key, pod in self.store.pods.items() if not pod.terminating}
        counts = Counter(nodes.values())
        merged: dict[str, Any] = {
            "pods": {key: {"node": node} for key, node in nodes.items()},
            "nodes": {name: {"pods": counts[name]} for name in self.store.all(Node)},
        }
        for tier in self.tiers:
            for key, entries in tier.state().items():
                merged[key] = merged.get(key, {}) | entries
        return merged

    def warnings(self) -> list[str]:
        texts = self.controllers.warnings()
        if self._version and (unmodelled := unmodelled_warning(self._version)):
            texts.append(unmodelled)
        texts += [text for tier in self.tiers for text in tier.warnings()]
        if self._configuration != config.Configuration() and not self._own_pods.running:
            texts += [
                f"all pods are {tier.title}'s, so kube-scheduler's configuration and Profiles have "
                f"no effect: only a {tier.kindless_configuration.key} has one"
                for tier, watch in self._pods_of.items()
                if watch.running and tier.kindless_configuration
            ]
        return [type(text)(f"{self.name}: {text}") for text in texts] if self.name else texts

    def pending(self) -> dict[int, Pending]:
        merged = still_waiting(self.scheduler) | self.controllers.quotas.pending()
        for tier in self.tiers:
            merged |= tier.pending()
        return merged

    def open_waits(self) -> list[OpenWait]:
        qualified = self.store.ledger.qualified
        waits = (wait for tier in self.tiers for wait in tier.open_waits())
        return [wait._replace(name=qualified(wait.name)) for wait in waits]

    def uncreated_pods(self) -> list[Pod]:
        parts = (*self.tiers, self.controllers.quotas)
        return [pod for part in parts for pod in part.uncreated_pods()]

    def all_pods(self) -> list[Pod]:
        """List the pods in the store, and those that jobs will create once they may start."""
        return [*self.store.pods.values(), *self.uncreated_pods()]

    def _default_filters(self) -> RunningProfile:
        configuration = decode(_FILTERS_ALONE, config.Configuration, "the defaults")
        setup = self._setup(configuration, self._registry, "the defaults", self.store.release)
        [layout] = setup.layouts
        return self.scheduler.start_plugins(RunningProfile(layout))

    def _overfills(self, pod: Pod) -> bool:
        """Tell whether a pod that was bound by hand takes its node beyond what it has."""
        cluster, row = self.cluster, pod.row
        if row < 0 or pod.node not in self.store.all(Node):
            return False
        asked = {PODS, *filter(pod.shape.requests.get, pod.shape.requests)}
        columns = (cluster.column_of[name] for name in asked - cluster.backed_by_devices)
        return any(cluster.requested[row, at] > cluster.allocatable[row, at] for at in columns)

    def _fits_no_node(self, pod: Pod) -> bool:
        """Tell whether a pod would fit no node even if all were empty.

        The pod is not created yet, so a claim that it names may be missing. That does not count.
        """
        scheduler = self.scheduler
        if self.store.unlimited or not self.store.all(Node):
            return False
        if pod.spec.scheduler_name not in scheduler.profiles:
            other = self.other_schedulers.get(pod.spec.scheduler_name)
            return other is not None and other.fits_no_node(pod)
        run = scheduler.dry_run(pod)
        return not run.prefilter_refusal and run.unplaceable

    def _prepare_configuration(
        self, documents: list[Document], profiles: Sequence[Profile], release: Release
    ) -> Commit:
        if not (documents or profiles) and release is self.store.release:
            return lambda: None
        configuration, registry = self._configuration, self._registry.copy()
        where = "Profile" if profiles else self._configured_by
        for document in documents:
            where = str(document)
            configuration = decode(document.data, config.Configuration, where)
        for document in documents[:-1]:
            self.store.ledger.warn(
                f"only the last scheduler configuration is used: {where}", str(document)
            )
        for profile in profiles:
            configuration = amended(configuration, profile, registry)
        setup = self._setup(configuration, registry, where, release)

        def configure() -> None:
            self._configured_by = where
            self._configuration, self._registry = configuration, registry
            self.scheduler.configure(setup)

        return configure

    def _setup(
        self, configuration: config.Configuration, registry: Registry, where: str, release: Release
    ) -> config.Setup:
        warn = self.store.ledger.warn
        return config.Builder(registry, release, self._settings.skip_plugins, where, warn).build(
            configuration
        )


def _names_scheduler(name: str, shape: Shape) -> bool:
    return shape.spec.scheduler_name == name
