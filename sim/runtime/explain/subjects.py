"""Finding the pod that a user asks about, by its name or from its manifest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from sim.engine.api.job_sets import first_pod
from sim.engine.api.kinds import is_pod
from sim.engine.api.transaction import Transaction
from sim.engine.ledger import Traits
from sim.engine.rows import PodRows
from sim.inputs.loading import read_documents
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.objects.kinds.workloads import Workload
from sim.objects.meta import CLUSTER
from sim.objects.pods.pod import Pod
from sim.runtime.control_plane import ControlPlane
from sim.runtime.explain.history import absence, not_yet
from sim.runtime.world import World
from sim.tiers.multicluster.hub.routing import Routes
from sim.util.text import printable

_MEMBERS_SHOWN = 4


class Subject(NamedTuple):
    """A pod that is to be explained, and the cluster that it is in."""

    plane: ControlPlane
    pod: Pod


def is_called(subject: Subject, name: str) -> bool:
    """Tell whether the name is that of the pod, or of its job, gang or workload."""
    plane, pod = subject
    request = pod.admission_request
    if request and f"/{request.key}".endswith(f"/{name}"):
        return True
    if pod.gang and f"/{plane.name}/{pod.gang.name}".endswith(f"/{name}"):
        return True
    return _means(name, plane.name, pod.namespace, pod.name, pod.shape.workload)


def _means(name: str, cluster: str, namespace: str, pod: str, workload: str) -> bool:
    """A name may leave out the member and the namespace, or be that of the pod's workload."""
    names = (name, name.removeprefix(f"{cluster}/"))
    kind, _, rest = workload.partition("/")
    if name.lower() in (workload, f"{kind}/{rest.rpartition('/')[2]}"):  # kubectl spells it so.
        return True
    return any(
        n in (f"{namespace}/{pod}", pod, workload) or workload.endswith(f"/{n}") for n in names
    )


def pod_called(world: World, name: str) -> Subject | None:
    """Find a pod by any name that `is_called` accepts. Of several, prefer one that is waiting."""
    pods = world.store.pods
    if exact := pods.get(name) or pods.get(f"default/{name}"):
        return Subject(world.home, exact)
    everyone = (Subject(plane, pod) for plane in world.planes.values() for pod in plane.all_pods())
    bare = name.rpartition("/")[2]
    return min(
        (each for each in everyone if is_called(each, name)),
        key=lambda each: (each.pod.name != bare, each.pod.node is not None),
        default=None,
    )


def why_absent(world: World, name: str, now: int, tables: Sequence[PodRows] = ()) -> str | None:
    """Say that the pod of this name had ended by `now` or was still to come, if either is known."""
    bare = name.rpartition("/")[2]
    text = printable(bare)  # Arrow refuses text that is not UTF-8.
    rows = [(table, row) for table in tables if (row := table.names.index(text).as_py()) >= 0]
    of_job = {
        f"{bare}-{i}" for table, row in rows if table.pods[row] > 1 for i in range(table.pods[row])
    }

    def chosen(pod: str, traits: Traits) -> bool:
        pod = bare if pod in of_job else pod
        return _means(name, traits.cluster, traits.namespace, pod, traits.workload)

    if reason := absence(world.ledger, chosen, now):
        return reason
    due = [
        int(table.arrival[row])
        for table, row in rows
        if _means(name, table.cluster, table.templates[table.template[row]].namespace, bare, "")
    ]
    return not_yet(min(due), now) if due and min(due) > now else None


def missing_pod(world: World, name: str, why: str | None) -> InputError:
    """Make the error for a name that no pod has, with a suggestion if nothing explains it."""
    if why:
        return InputError(f"{name} {why}")
    placements = [each.rpartition("/")[2] for _, each in world.hub.placements]
    known = [each for each in (*world.ledger.pod_names[:20_000], *placements) if each != name]
    close = suggestion(name.rpartition("/")[2], known)
    return InputError(f"{name}: there is no such pod, workload or file{close}")


def pod_described(world: World, given: Any) -> Subject:
    """Make a pod that need not be in the cluster, from its manifest or its workload's."""
    documents = read_documents(given, world.ledger.warn)
    routes = Routes.of(documents, ())
    name = next(iter(routes.named), "")
    if name not in world.planes or (world.is_hub and not name):
        known = ", ".join([each for each in world.planes if each][:_MEMBERS_SHOWN]) or "none"
        raise InputError(
            f"{documents[0] if documents else given}: name a member with nodes in the annotation"
            f" {CLUSTER} (such as: {known})"
        )
    plane = world.planes[name]
    transaction = Transaction(plane.store, documents)
    pods = transaction.new_pods
    for each in transaction.objects:
        if isinstance(each, Workload | FrameworkJob):
            pods += first_pod(each, transaction.admission, plane.store.templates)
        elif isinstance(each, OperatorWorkload):
            for workload in each.workloads()[:1]:
                pods += first_pod(workload, transaction.admission, plane.store.templates)
    if len(pods) != 1:
        where = documents[0].source if documents else str(given)
        finished = " that has not finished" if any(map(is_pod, documents)) and not pods else ""
        raise InputError(f"{where}: explain takes one pod or workload{finished}, not {len(pods)}")
    there = plane.store.pods.get(pods[0].key)
    return Subject(plane, there if there and there.shape is pods[0].shape else pods[0])
