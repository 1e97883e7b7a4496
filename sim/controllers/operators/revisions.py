"""The controller of an operator's kind that replaces its pods as a Deployment does."""

from __future__ import annotations

import dataclasses
import types
from functools import cache

from msgspec.structs import replace

from sim.controllers.workloads.deployment import DeploymentController
from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.replica_set import ReplicaSetController
from sim.controllers.workloads.revisions import REVISION_HASH
from sim.objects.decoding import Labels
from sim.objects.errors import Assumption
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.objects.kinds.workloads import Deployment, ReplicaSet, ReplicationController
from sim.objects.pods.revision import revision
from sim.objects.values.duration import NEVER


@cache
def _named(kind: str) -> type[Deployment]:
    return types.new_class(kind, (Deployment,), {"frozen": True})


class RevisionController(DeploymentController):
    """A Deployment's controller that goes by the kind and name of an operator's object."""

    shares_out_while_paused = False  # A paused canary keeps the sizes of its step.

    def __init__(self, owners: Owners, source: OperatorWorkload, deployment: Deployment) -> None:
        super().__init__(owners, _named(source.kind)(deployment.spec, metadata=deployment.metadata))
        self._old_sets_end = NEVER
        self.held_revision = ""  # A dump shows the rollout to this revision as paused.
        self.follow(source, deployment)

    def follow(self, source: OperatorWorkload, deployment: Deployment) -> None:
        """Take the operator's object, and the Deployment that it stands for."""
        self._source, self._strategy, before = source, source.strategy, self.revision
        template = deployment.spec.template
        # The label also keeps the sets apart from those of a Deployment of the same name.
        label = {source.revision_label or REVISION_HASH: revision(template)}
        meta = replace(template.metadata, labels=Labels(template.metadata.labels | label))
        spec = replace(deployment.spec, template=replace(template, metadata=meta))
        self.update(replace(self.object, spec=spec))
        if self.revision != before:
            self._old_sets_end = NEVER
        if self.revision == self.held_revision:
            self.update(replace(self.object, spec=replace(spec, paused=True)))

    def adopt(self, replica_set: ReplicaSetController) -> None:
        if replica_set.parent is not self:
            super().adopt(replica_set)
        if replica_set.template:
            replica_set.template = dataclasses.replace(replica_set.template, workload=self.title)

    def delete(self) -> None:
        super().delete()
        for each in list(self.sets):
            self.store.remove(ReplicationController, each.object.key)

    def current_set(self) -> ReplicaSetController:
        """Return the set of the present template, which is made if there is none."""
        return self._new_set()

    def _new_set(self) -> ReplicaSetController:
        known = list(self.sets)
        new = super()._new_set()
        if new in known:
            return new
        # Such a kind owns its pods itself, and the scheduler spreads by no owner of a custom kind.
        if not self._source.revision_label:
            assert isinstance(new.object, ReplicaSet)
            self.store.put(replace(new.object, spec=replace(new.object.spec, selector=None)))
        self.adopt(new)
        if self._strategy and any(each.replicas for each in known):
            for field in self._strategy.unmodelled:
                text = Assumption(
                    f"{field} is not modelled: the rollout goes on as if it were not set, so its"
                    " length and surge may differ"
                )
                self.store.ledger.warn(text, self.title)
        return new

    def _rolling_step(self) -> bool:
        """With an overlap, fill the new set, and empty the old ones only a while after that."""
        if not self._strategy or self._strategy.overlap is None:
            return super()._rolling_step()
        new, now = self._new_set(), self.store.clock.now
        if new.resize(self.scale):
            return True
        old = [each for each in self.sets if each is not new and each.replicas]
        if old and new.available_count >= self.scale:
            self._old_sets_end = min(self._old_sets_end, now + self._strategy.overlap)
            if now < self._old_sets_end:
                self.sync_at(self._old_sets_end)
            else:
                for each in old:
                    each.resize(0)
        return False
