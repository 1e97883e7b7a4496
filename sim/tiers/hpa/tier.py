"""Runs one cluster's HPAs and ScaledObjects: it finds their workloads, and wakes their scalers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sim.controllers.workloads.scale import Scalable, find_scalable, replicas_of
from sim.engine.clock import RECORDER
from sim.engine.traffic import Subject, Traffic, curves_for
from sim.engine.wakeup import Wakeup
from sim.objects.errors import Assumption
from sim.objects.kinds.operators.replicated import OperatorWorkload
from sim.objects.meta import RECORDED, KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import DAY, NEVER
from sim.tiers.base import ClusterTier, TierContext
from sim.tiers.hpa.goals import Goal, Resize, goal_of_hpa, goal_of_scaled_object
from sim.tiers.hpa.kinds import PAUSED, PAUSED_REPLICAS, HorizontalPodAutoscaler, ScaledObject
from sim.tiers.hpa.metrics import PodGroup, Target, request_of
from sim.tiers.hpa.results.records import Scaling
from sim.tiers.hpa.results.section import HpasSection
from sim.tiers.hpa.scaler import Calendar, Scaler
from sim.util.text import and_more


@dataclass(eq=False)
class _Scaled:
    """A workload that one HPA or ScaledObject scales."""

    title: str
    workload: Scalable | OperatorWorkload
    scaler: Scaler
    alarm: int = NEVER  # The clock has a call for it at this time.
    recorded: tuple[int, int, int] | None = None


class Hpa(ClusterTier):
    """The HPA controller and KEDA. They act last in an instant, when pods have been placed."""

    title = "HPA"
    section = HpasSection()
    kinds = (HorizontalPodAutoscaler, ScaledObject)
    annotations = (PAUSED, PAUSED_REPLICAS)

    def __init__(self, context: TierContext) -> None:
        super().__init__(context)
        self._store, self._clock = context.store, context.store.clock
        self._owners = context.controllers.owners
        self._traffic: Traffic = ()
        self._resize: Resize = int
        self._horizon = self._cron_horizon = NEVER
        self._frozen = self._started = False
        self._goals: dict[str, list[Goal]] = {}  # The keys are titles, such as `deployment/a/web`.
        self._scaled: dict[str, _Scaled] = {}
        self._review = Wakeup(self._clock, RECORDER, self._match_workloads, repeats=True)
        wake = self._pod_changed
        self._pod_watch = self._store.watch_pods(
            created=wake, readiness=wake, terminating=wake, removed=wake, start=False
        )
        self._store.watch(self.kinds, self._source_changed)

    def follow(self, traffic: Traffic, resize: Resize) -> None:
        """Take a run's traffic, and what its `load` does to counts, before the clock moves."""
        self._traffic, self._resize = traffic, resize

    def stop_at(self, horizon: int) -> None:
        """Let traffic and `cron` triggers stand still after this time, so that the run can end."""
        self._horizon = self._cron_horizon = horizon

    def cover_cron_cycle(self) -> None:
        """Let `cron` triggers go through their cycle, or through a week if that is shorter."""
        goals = (goal for goals in self._read_goals().values() for goal in goals)
        crons = [cron for goal in goals if goal.activation for cron in goal.activation.crons]
        cycle = min(7 * DAY, max((cron.start.cycle for cron in crons), default=0))
        self._cron_horizon = max(self._cron_horizon, cycle)

    def freeze(self) -> None:
        """From now on, only keep workloads within their bounds."""
        self._frozen, self._traffic = True, ()
        self._horizon = self._cron_horizon = self._clock.now
        self._goals = self._read_goals()
        self._scaled.clear()

    @property
    def next_due(self) -> int:
        """The time of the next sync or poll, or NEVER if all scalers sleep."""
        return min((each.scaler.due for each in self._scaled.values()), default=NEVER)

    def scaled_workload(self, title: str) -> Scalable | OperatorWorkload | None:
        """Return a workload such as `deployment/shop/web`, if it is being scaled."""
        return self._scaled[title].workload if title in self._scaled else None

    def subjects(self) -> list[Subject]:
        """List the workloads that are being scaled."""
        return [self._subject(each.workload) for each in self._scaled.values()]

    def forecast(self, horizon: int) -> Iterator[tuple[int, KubeObject, int]]:
        """Yield when each workload would be scaled, and to what, if no pod ever waited."""
        calendar = Calendar(self._clock.origin, horizon, horizon)
        for goal, *rivals in self._read_goals().values():
            if not rivals and (workload := self._workload_of(goal)):
                scaler = self._new_scaler(goal, workload, calendar)
                for time, replicas in scaler.forecast(replicas_of(workload)):
                    yield time, workload, replicas

    def explain(self, pod: Pod) -> list[str]:
        if not (scaled := self._scaled.get(pod.shape.workload)):
            return []
        goal, replicas = scaled.scaler.goal, replicas_of(scaled.workload)
        return [
            f"{goal.title} keeps {scaled.title} between {goal.least:,} and {goal.most:,} replicas. "
            f"It has {replicas:,}, and its metrics ask for {scaled.scaler.wanted:,}."
        ]

    def _source_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if not self._started:
            self._started = True
            self._store.watch([KubeObject], self._object_changed)
        self._review.request()

    def _object_changed(self, old: Any, new: Any) -> None:
        either = new or old
        if not isinstance(either, Scalable | OperatorWorkload):
            return
        title = f"{type(either).__name__.lower()}/{either.key}"
        scaled = self._scaled.get(title)
        if scaled and type(new) is type(scaled.workload):
            scaled.workload = new
            self._wake(scaled)
        elif title in self._goals and not (old and new):
            self._review.request()

    def _pod_changed(self, pod: Pod) -> None:
        if scaled := self._scaled.get(pod.shape.workload):
            self._wake(scaled)

    def _read_goals(self) -> dict[str, list[Goal]]:
        """Return the goals for each workload. Those that come once it is frozen have no `load`."""
        hpas = dict(self._store.all(HorizontalPodAutoscaler))
        known = {id(goal.source) for goals in self._goals.values() for goal in goals}

        def resize(source: KubeObject) -> Resize:
            return int if self._frozen and id(source) not in known else self._resize

        goals = [
            goal_of_scaled_object(each, hpas.pop(each.hpa_key, None), resize(each))
            for each in self._store.all(ScaledObject).values()
        ]
        by_workload = defaultdict(list)
        for goal in (*goals, *(goal_of_hpa(each, resize(each)) for each in hpas.values())):
            target = goal.source.spec.scale_target_ref
            by_workload[f"{target.kind.lower()}/{goal.source.namespace}/{target.name}"].append(goal)
        return dict(by_workload)

    def _match_workloads(self) -> None:
        """Give a scaler to each workload that has exactly one goal, and keep those that exist."""
        before, self._scaled, self._goals = self._scaled, {}, self._read_goals()
        calendar = Calendar(self._clock.origin, self._horizon, self._cron_horizon)
        for title, (goal, *rivals) in self._goals.items():
            if rivals:
                self._store.ledger.warn(
                    "a workload with several HPAs is scaled by none: remove all but one", title
                )
            elif workload := self._workload_of(goal):
                scaled = before.pop(title, None)
                if scaled is None:
                    scaled = _Scaled(title, workload, self._new_scaler(goal, workload, calendar))
                    self._warn_of(goal, workload)
                elif scaled.scaler.goal.source is not goal.source:
                    scaled.scaler.follow(goal, self._clock.now)
                scaled.workload, self._scaled[title] = workload, scaled
                self._set_alarm(scaled)
        for scaled in before.values():
            self._record(scaled, 0, 0, 0)
        if self._traffic and self._scaled:
            self._pod_watch.start()

    def _workload_of(self, goal: Goal) -> Scalable | OperatorWorkload | None:
        """Find what a goal scales. A recording has the real scaling of what it replays already."""
        target = goal.source.spec.scale_target_ref
        found = find_scalable(self._store, target.kind, f"{goal.source.namespace}/{target.name}")
        return None if found is None or RECORDED in found.metadata.annotations else found

    def _new_scaler(
        self, goal: Goal, workload: Scalable | OperatorWorkload, calendar: Calendar
    ) -> Scaler:
        curves = curves_for(self._traffic, self._subject(workload)) if self._traffic else None
        return Scaler(goal, curves or None, calendar, self._clock.now)

    def _subject(self, workload: Scalable | OperatorWorkload) -> Subject:
        made = workload.workloads() if isinstance(workload, OperatorWorkload) else [workload]
        labels = {k: v for each in made for k, v in each.spec.template.metadata.labels.items()}
        labels |= workload.metadata.labels
        return Subject(type(workload).__name__, workload.namespace, workload.name, labels)

    def _warn_of(self, goal: Goal, workload: Scalable | OperatorWorkload) -> None:
        """Warn of what keeps a workload from following its traffic."""
        if not self._traffic:
            return
        warn = self._store.ledger.warn
        if goal.activation and goal.activation.spec.advanced.scaling_modifiers.target:
            warn(
                Assumption(
                    "scalingModifiers is not modelled: each trigger counts by itself, so the"
                    " replicas may differ"
                ),
                goal.title,
            )
        if goal.metrics and not replicas_of(workload):
            warn(
                "a workload with no replicas has no traffic for a factor to multiply, so it stays"
                " at none: give it replicas",
                goal.title,
            )
        if goal.source.metadata.dumped and any(each.reading is None for each in goal.metrics):
            text = (
                "its status has no reading, so it is taken to be at its target today: if it is"
                " below that, it scales up later and less than here; dump it with its metrics"
            )
            warn(Assumption(text), goal.title)
        for metric in goal.metrics:
            relative = metric.kind is Target.UTILIZATION
            if relative and not all(request_of(g.shape, metric.name) for g in self._pods(workload)):
                text = (
                    f"utilization cannot be measured: a container requests no {metric.name[0]}, so"
                    " that metric scales nothing; add the request"
                )
                warn(text, goal.title)

    def warnings(self) -> list[str]:
        alone = [goals[0] for goals in self._goals.values() if len(goals) == 1]
        idle = [goal.title for goal in alone if self._traffic and not self._workload_of(goal)]
        text = "has nothing to scale: its workload is not in the input, or is replayed as recorded"
        return [f"{idle[0]} {text}{and_more(len(idle) - 1, ' ({})')}"] if idle else []

    def _wake(self, scaled: _Scaled) -> None:
        scaled.scaler.wake(self._clock.now)
        self._set_alarm(scaled)

    def _set_alarm(self, scaled: _Scaled) -> None:
        if (due := scaled.scaler.due) < scaled.alarm:
            scaled.alarm = due
            self._clock.at(due, RECORDER, self._act, scaled)

    def _act(self, scaled: _Scaled) -> None:
        now, scaler, workload = self._clock.now, scaled.scaler, scaled.workload
        if scaled.alarm != now or self._scaled.get(scaled.title) is not scaled:
            return
        current = replicas_of(workload)
        if scaled.recorded is None:
            self._record(scaled, current, current, scaler.goal.most)
        if now and now == self._owners.closing:  # No pod could be made in the last instant.
            return
        replicas = scaler.act(now, current, lambda: self._pods(workload) if self._traffic else [])
        scaled.alarm = NEVER
        if replicas != current:
            self.context.scale(type(workload).__name__, workload.key, replicas)
        self._record(scaled, replicas, scaler.wanted, scaler.goal.most, replicas - current)
        self._set_alarm(scaled)

    def _pods(self, workload: Scalable | OperatorWorkload) -> list[PodGroup]:
        """Group the workload's pods by the set that has them, with the oldest set first."""
        controller = self._owners.find(type(workload).__name__, workload.namespace, workload.name)
        groups = []
        for each in getattr(controller, "sets", [controller] if controller else ()):
            active, ready = each.pods.active, len(each.pods.ready)
            if not active:
                continue
            unready = missing = 0
            if ready < len(active):
                others = [pod for pod in active if not (pod.ready or pod in self._store.refused)]
                missing = sum(pod.node in self._owners.kubelet.down for pod in others)
                unready = len(others) - missing
            groups.append(PodGroup(next(iter(active)).shape, ready, unready, missing))
        return groups

    def _record(self, scaled: _Scaled, replicas: int, wanted: int, most: int, by: int = 0) -> None:
        if by or scaled.recorded != (replicas, wanted, most):
            scaled.recorded = (replicas, wanted, most)
            ledger = self._store.ledger
            row = Scaling(self._clock.now, ledger.qualified(scaled.title), *scaled.recorded, by)
            ledger.records[Scaling].append(row)
