"""The parts of one simulation, wired together."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sim.cluster.state import Cluster
from sim.controllers.manager import Controllers
from sim.dra.claims import Claims
from sim.dra.plugin import DynamicResources
from sim.engine.batch import Batch, delete, register_kind
from sim.engine.clock import Clock
from sim.engine.ledger import Ledger, Run
from sim.engine.store import Store
from sim.engine.streams import Streams
from sim.engine.tier import Tier
from sim.objects.decoding import Document, decode
from sim.objects.podspec import VOLCANO
from sim.objects.settings import Settings
from sim.objects.templates import TemplateReader
from sim.scheduler import config
from sim.scheduler.amendment import Profile, amended
from sim.scheduler.explain import still_waiting
from sim.scheduler.registry import Registry
from sim.scheduler.scheduler import Scheduler
from sim.volcano import tier as volcano

_EVENTS_BETWEEN_CHECKS = 4096

for kind in (*DynamicResources.watches, *volcano.KINDS):
    register_kind(kind)


@contextmanager
def fewer_collections() -> Iterator[None]:
    """A run makes many objects and little cyclic garbage, so looking for it is mostly wasted."""
    before = gc.get_threshold()
    gc.set_threshold(100_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*before)


class World:
    def __init__(self, seed: int, settings: Settings, registry: Registry) -> None:
        self.seed = seed
        self.settings = settings
        self.clock, self.ledger, self.streams = Clock(), Ledger(), Streams(seed)
        self.store = Store(self.clock, self.ledger)
        self.cluster = Cluster(self.store)
        registry.provide(DynamicResources)
        self.scheduler = Scheduler(self.cluster, self.streams, settings)
        self.controllers = Controllers(self.store, self.streams, settings)
        gangs = volcano.Volcano(self.cluster, self.streams, settings)
        self.scheduler.others[VOLCANO] = gangs.profile
        self.tiers: list[Tier] = [self.cluster.part(Claims), gangs]
        self._registry = registry
        self._configuration = config.Configuration()
        self._started = False
        self.scheduler.configure(self._setup(self._configuration, registry, "the defaults"))

    def apply(self, documents: Sequence[Document], profiles: Sequence[Profile] = ()) -> None:
        self.validated(documents, profiles)()

    def validated(
        self, documents: Sequence[Document], profiles: Sequence[Profile] = ()
    ) -> Callable[[], None]:
        """Raise InputError having changed nothing, or return what commits the input."""
        store = self.store
        configurations = [each for each in documents if each.data.get("kind") == config.KIND]
        if configurations:
            documents = [each for each in documents if each.data.get("kind") != config.KIND]
        try:
            with self.ledger.provisional_warnings(), fewer_collections():
                configure = self._validated_configuration(configurations, profiles)
                batch = Batch(store, documents)
        except BaseException:
            # What was cached on the way would not give its warnings again.
            store.templates = TemplateReader(self.ledger.warn)
            store.admission = store.admission.afresh()
            raise

        def commit() -> None:
            with fewer_collections():
                configure()
                batch.commit()
                self.controllers.watchdog.progress()

        return commit

    def delete(self, documents: Sequence[Document], graceful: bool) -> list[Document]:
        """Return the documents that name nothing."""
        if any(each.kind == config.KIND for each in documents):
            self.apply([Document({"kind": config.KIND}, "the defaults")])
        return delete(self.store, [d for d in documents if d.kind != config.KIND], graceful)

    def advance(self, until: int, report: Callable[[int], None] | None = None) -> bool:
        """Do all that is due by then. Return False if the run had to be stopped in a loop."""
        if not self._started:
            self._started = True
            self.cluster.order_by_name()
        with fewer_collections():
            while not self.clock.run(until, _EVENTS_BETWEEN_CHECKS):
                if self.controllers.watchdog.loop:
                    return False
                if report:
                    report(self.clock.now)
        return True

    def run_so_far(
        self, window: tuple[int, int], end: int, requirements: tuple[str, ...] = ()
    ) -> Run:
        notes = self.controllers.problems(at_rest=self.clock.idle)
        pending = still_waiting(self.scheduler)
        for tier in self.tiers:
            notes += tier.problems()
            pending |= tier.pending()
        return Run(
            self.ledger.with_warnings(notes),
            self.seed,
            window,
            end,
            pending,
            requirements,
            # A run that is left to itself ends with its last fact; one cut short, with its window.
            settled=self.clock.idle and (end > window[1] or end == self.ledger.last_change),
            open_delays=tuple(delay for tier in self.tiers for delay in tier.open_delays()),
        )

    def _validated_configuration(
        self, documents: list[Document], profiles: Sequence[Profile]
    ) -> Callable[[], None]:
        if not (documents or profiles):
            return lambda: None
        configuration, registry, where = self._configuration, self._registry.copy(), "Profile"
        for document in documents:
            where = str(document)
            configuration = decode(document.data, config.Configuration, where)
        for document in documents[:-1]:
            self.ledger.warn(
                f"only the last scheduler configuration is used: {where}", str(document)
            )
        for profile in profiles:
            configuration = amended(configuration, profile, registry)
        setup = self._setup(configuration, registry, where)

        def configure() -> None:
            self._configuration, self._registry = configuration, registry
            self.scheduler.configure(setup)

        return configure

    def _setup(
        self, configuration: config.Configuration, registry: Registry, where: str
    ) -> config.Setup:
        builder = config.Builder(registry, self.settings.skip_plugins, where, self.ledger.warn)
        return builder.build(configuration)
