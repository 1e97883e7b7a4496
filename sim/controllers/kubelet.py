"""What happens to a pod on its node: it starts, runs for its run time, and leaves."""

from __future__ import annotations

from sim.engine.api.store import Store
from sim.engine.clock import KUBELET
from sim.engine.ledger import DELETED, FINISHED, NONE
from sim.engine.ledger_jobs import Activity
from sim.objects.meta import RECORDED
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.settings import Latency
from sim.objects.values.duration import NEVER, SECOND
from sim.util.memo import Memo


class Kubelet:
    """The kubelets of all the nodes of a cluster.

    A call on the clock is never cancelled. Each one checks that it still applies when its time
    comes.
    """

    def __init__(self, store: Store, latency: Latency) -> None:
        self._store = store
        self._clock = store.clock
        self._startup, self._probes = int(latency.startup), latency.probes
        self._probed_startup: Memo[Shape, int] = Memo(
            lambda shape: max(self._startup, shape.spec.probe_seconds * SECOND)
        )
        self._ready_at: dict[Pod, int] = {}  # These pods are starting up.
        self._paused: set[Pod] = set()  # These pods hold their requests, and do no work.
        self.pods_on: dict[str, dict[Pod, None]] = {}
        self.down: set[str] = set()
        store.watch_pods(
            bound=self._bound,
            run_time=self._run_time_changed,
            terminating=self._terminating,
            removed=self._removed,
            forgets=True,
        )

    def only_runs(self, shape: Shape) -> bool:
        """Return whether such a pod would be ready once it is bound, and run to its end."""
        has_limit = shape.spec.active_deadline_seconds is not None
        return not (self.down or has_limit or self._startup_of(Pod("", shape)))

    def fail(self, node: str) -> None:
        """Take a node down. Its pods stop, and lose the work that they had done."""
        self.down.add(node)
        for pod in list(self.pods_on.get(node, ())):
            self._ready_at.pop(pod, None)
            pod.finishes = NEVER
            self._pause(pod, disrupted=True)
            self._leave_gang(pod)
            if pod.ready_since != NEVER:
                self._store.set_ready(pod, NEVER)

    def recover(self, node: str) -> None:
        """Bring a node back. Its terminating pods go, and the others start from the beginning."""
        self.down.discard(node)
        for pod in list(self.pods_on.get(node, ())):
            if pod.terminating:
                self._store.remove_pod(pod, pod.outcome)
                continue
            pod.started = self._clock.now
            if startup := self._startup_of(pod):
                self._store.set_ready(pod, NEVER)  # This tells preemption of its new age.
                self._begin_startup(pod, startup)
            else:
                self._start_late(pod)

    def freeze(self) -> None:
        """Make every pod run for ever, including those that are created later."""
        for pod in self._store.pods.values():
            pod.run_time = pod.finishes = NEVER
        self._store.watch_pods(bound=_run_for_ever, first=True)
        self._store.watch_pods(created=_run_for_ever)

    def _run_time_changed(self, pod: Pod) -> None:
        if pod.run_time != NEVER:
            self._store.ledger.open_ended.discard(pod.uid)
        if pod.ready_since != NEVER:
            self._run(pod, pod.ready_since)

    def _bound(self, pod: Pod) -> None:
        node = pod.node or ""
        if node in self.pods_on:
            self.pods_on[node][pod] = None
        else:
            self.pods_on[node] = {pod: None}
        if pod.started == NEVER:
            pod.started = self._clock.now
        # A row or a recorded pod without an end did run for as long as its source tells.
        if pod.run_time == NEVER and not (pod.shape.template.of_row or RECORDED in pod.annotations):
            self._store.ledger.open_ended.add(pod.uid)
        if (limit := pod.shape.spec.active_deadline_seconds) is not None:
            time = max(self._clock.now, pod.started + limit * SECOND)
            self._clock.at(time, KUBELET, lambda late: self._store.terminate(late, DELETED), pod)
        if node in self.down:
            self._pause(pod)
        elif not pod.initial and (startup := self._startup_of(pod)):
            self._begin_startup(pod, startup)
        else:
            self._become_ready(pod, pod.started)

    def _startup_of(self, pod: Pod) -> int:
        # A run time starts with readiness, and it already covers the time that probes take.
        if pod.run_time != NEVER or not self._probes:
            return self._startup
        return self._probed_startup[pod.shape]

    def _begin_startup(self, pod: Pod, startup: int) -> None:
        self._pause(pod)
        self._ready_at[pod] = time = self._clock.now + startup
        self._clock.at(time, KUBELET, self._end_startup, pod)

    def _end_startup(self, pod: Pod) -> None:
        if self._ready_at.get(pod) == self._clock.now:
            del self._ready_at[pod]
            if not pod.terminating and not pod.gone:
                self._start_late(pod)

    def _start_late(self, pod: Pod) -> None:
        """Make a pod ready that had to start up, or whose node was down."""
        if pod.gang is None or pod.gang.whole.complete:
            self._resume(pod)
        self._become_ready(pod, self._clock.now)

    def _become_ready(self, pod: Pod, since: int) -> None:
        """Mark the pod ready and start its run time, unless its gang still lacks members."""
        self._store.set_ready(pod, since)
        gang = pod.gang and pod.gang.whole
        if gang is None or gang.complete:
            self._run(pod, since)
            return
        gang.ready[pod] = self
        if len(gang.ready) > gang.size:
            self._resume(pod)
            self._run(pod, since)
        elif len(gang.ready) == gang.size:
            gang.start()
        else:
            self._pause(pod)

    def start_with_gang(self, pod: Pod) -> None:
        self._resume(pod)
        self._run(pod, self._clock.now)

    def stop_with_gang(self, pod: Pod, leaver: Pod) -> None:
        pod.finishes = NEVER
        self._pause(pod, leaver.uid, leaver.outcome not in (DELETED, FINISHED))

    def _pause(self, pod: Pod, by: int = NONE, disrupted: bool = False) -> None:
        """Record that a pod does no work from now on. The ledger's `activities` has the terms."""
        activity, gang = Activity.STOPPED, pod.gang and pod.gang.whole
        if pod.terminating:
            activity = Activity.LEAVING
        elif gang and gang.size > 1 and not gang.complete:
            activity = Activity.AWAITING_GANG
        self._paused.add(pod)
        self._store.ledger.activities.add((self._clock.now, pod.uid, activity, by, disrupted))

    def _resume(self, pod: Pod) -> None:
        if pod in self._paused:
            self._paused.remove(pod)
            self._store.ledger.activities.add((self._clock.now, pod.uid, Activity.WORKING, NONE, 0))

    def _run(self, pod: Pod, since: int) -> None:
        """Plan the pod's end, for a run time that began at `since`."""
        if pod.run_time != NEVER:
            clock, end = self._clock, since + pod.run_time
            pod.finishes = end if end > clock.now else clock.now
            clock.at(pod.finishes, KUBELET, self._finish, pod)

    def _finish(self, pod: Pod) -> None:
        if pod.finishes == self._clock.now and not pod.gone:
            if pod.gang and not pod.replaced:
                pod.gang.complete = pod.gang.whole.complete = True
            self._store.remove_pod(pod, pod.outcome if pod.replaced else FINISHED)

    def _leave_gang(self, pod: Pod) -> None:
        """Take a pod out of its gang. The rest keep their room, and start over when it is whole."""
        gang = pod.gang and pod.gang.whole
        if gang and pod in gang.ready and not gang.complete:
            if len(gang.ready) == gang.size:
                for member, runner in gang.ready.items():
                    runner.stop_with_gang(member, pod)
            del gang.ready[pod]

    def _terminating(self, pod: Pod) -> None:
        if pod in self._paused:
            self._pause(pod)
        self._leave_gang(pod)
        self._clock.at(pod.leaves, KUBELET, self._end_grace_period, pod)

    def _end_grace_period(self, pod: Pod) -> None:
        if pod.node not in self.down:  # Only its kubelet can confirm that a pod is gone.
            self._store.remove_pod(pod, pod.outcome)

    def _removed(self, pod: Pod) -> None:
        if pod.node:
            del self.pods_on[pod.node][pod]
            if pod.gang:
                self._leave_gang(pod)
            if self._paused:
                self._paused.discard(pod)


def _run_for_ever(pod: Pod) -> None:
    pod.run_time = NEVER
