"""Ledgers written by hand, for histories that a scheduler would not produce on request."""

from sim.engine.causes import Cause, CauseCode
from sim.engine.ledger import DEVICES, FINISHED, NONE, Ledger, NodeChange, Pending, Run, Series
from sim.objects.decoding import Labels, convert
from sim.objects.kinds.node import Node
from sim.objects.meta import HOSTNAME, POOL, PRICE, ZONE
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import PodSpec, PodTemplate
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import SECOND
from sim.runtime.result import result_of
from sim.tiers.dra.results.records import CLAIM, CLASS
from sim.tiers.volcano.results.records import GANG, QUEUE_SHARE


def shape(
    app="web", cpu=1, memory=0, gpu=0.0, namespace="default", labels=None, workload="", **spec
):
    requests = {"cpu": cpu, "memory": f"{memory}Gi", "nvidia.com/gpu": int(gpu)}
    container = {"name": "main", "resources": {"requests": requests}}
    typed = convert({"containers": [container], **spec}, PodSpec)
    template = PodTemplate(
        typed,
        namespace,
        Labels({"app": app, **(labels or {})}),
        gpu_share=round(gpu % 1 * 1000),
        workload=workload,
    )
    return Shape(template, typed)


def ns(seconds):
    return round(seconds * SECOND)


class History:
    """Times are seconds. Each pod's and each node's facts must come in order of time."""

    def __init__(self):
        self.ledger = Ledger()
        self.pending = {}

    def node(self, name, at=0, cpu=4, memory=16, gpu=0, zone="", pool="", price=None, **spec):
        labels = {HOSTNAME: name} | {k: v for k, v in ((ZONE, zone), (POOL, pool)) if v}
        annotations = {} if price is None else {PRICE: str(price)}
        allocatable = {"cpu": cpu, "memory": f"{memory}Gi", "nvidia.com/gpu": gpu, "pods": 110}
        manifest = {
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "spec": spec,
            "status": {"allocatable": allocatable},
        }
        self._change(name, at, convert(manifest, Node))

    def delete_node(self, name, at):
        self._change(name, at, None)

    def pod(
        self,
        of,
        node=None,
        at=0,
        bound=None,
        terminating=None,
        end=None,
        outcome=FINISHED,
        name="",
        initial=False,
        device=NONE,
        waits=(),
        unplaceable=False,
    ):
        """`waits` holds (time, cause). Return the pod's number."""
        ledger = self.ledger
        pod = Pod(name or f"pod-{len(ledger.pod_names)}", of)
        pod.initial = initial
        pod.uid = ledger.add_pod(pod, ns(at))
        for time, text in waits:
            cause = Cause("scheduler", text, CauseCode.REFUSED)
            ledger.wait(ns(time), pod, cause, f"0/1 nodes: {text}")
        if node is not None:
            time = ns(at if bound is None else bound)
            ledger.bindings.add((time, pod.uid, ledger.node_names[node], device))
        elif end is None:
            self.pending[pod.uid] = Pending(unplaceable, "no room at the end")
        if terminating is not None:
            ledger.terminations.add((ns(terminating), pod.uid))
        if end is not None:
            ledger.endings.add((ns(end), pod.uid, ledger.outcomes[outcome]))
        return pod.uid

    def reshape(self, pod, at, of):
        self.ledger.reshapes.add((ns(at), pod, self.ledger.shape_codes[of]))

    def preempt(self, at, preemptor, victim, node, started):
        code = self.ledger.node_names[node]
        self.ledger.preemptions.add((ns(at), preemptor, victim, code, ns(started)))

    def replicas(self, workload, *rows):
        for time, ready, desired in rows:
            self.ledger.replicas.add((ns(time), self.ledger.workloads[workload], ready, desired))

    def result(self, window=(0, 100), end=None, require=()):
        last = ns(window[1] if end is None else end)
        period = (ns(window[0]), ns(window[1]))
        settled = last > period[1] or last == self.ledger.last_change
        return result_of(Run(self.ledger, 0, period, last, self.pending, tuple(require), settled))

    def _change(self, name, at, node):
        self.ledger.node_changes.append(NodeChange(ns(at), self.ledger.node_names[name], node))


def eventful(name="web"):
    """A short run with some of everything. `name` goes wherever a user's text can."""
    history = History()
    history.node(f"{name}-1", zone="a", pool=name, price=1.5, gpu=2)
    history.node("node-2", zone=name, pool="spare", price=0.5)
    constraint = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": name}},
    }
    web = shape(name, memory=2, namespace=name, topologySpreadConstraints=[constraint])
    history.pod(web, f"{name}-1", name=name, initial=True)
    history.pod(web, f"{name}-1", at=10, bound=11)
    history.pod(web, "node-2", at=20, bound=50, waits=[(21, f"Insufficient {name}")])
    batch = shape("batch", cpu=2, gpu=1)
    victim = history.pod(batch, f"{name}-1", at=5, terminating=40, end=45, outcome="preempted")
    urgent = history.pod(
        shape("urgent", cpu=2, gpu=0.5, priority=10), f"{name}-1", 40, 45, device=0
    )
    history.preempt(40, urgent, victim, f"{name}-1", started=5)
    history.pod(shape(name, cpu=64), at=60, name=name, waits=[(61, name)], unplaceable=True)
    history.pod(batch, at=70, end=80, waits=[(71, "Insufficient cpu")])
    history.ledger.recorded_waits.add((urgent, ns(9)))
    history.replicas(f"deployment/shop/{name}", (0, 1, 1), (10, 1, 2), (11, 2, 2))
    for series in (Series(CLASS, name, DEVICES), Series(QUEUE_SHARE, name, "cpu")):
        history.ledger.gauge(0, series, 1000, 4000, 0)
        history.ledger.gauge(ns(50), series, 3000, 4000, 2000)
    history.ledger.delay(CLAIM, name, ns(10), ns(11))
    history.ledger.delay(GANG, name, ns(20), ns(50))
    history.ledger.warn(f"{name} looks odd")
    history.ledger.warnings.passed_over[name] += 2
    return history.result(require=["latency.p50 <= 1m", "pods.never_placed == 0"])
