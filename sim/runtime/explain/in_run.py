"""Explaining a pod of a whole run, which may have been placed long before the run ends."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from sim.engine.clock import RECORDER
from sim.objects.pods.pod import Pod
from sim.runtime.control_plane import ControlPlane
from sim.runtime.explain.asking import concluded, explain_described, explain_named, explain_now
from sim.runtime.explain.explanation import Explanation
from sim.runtime.explain.subjects import Subject, is_called, missing_pod, pod_called, why_absent
from sim.runtime.playback import Playback
from sim.runtime.world import World


class _LastAttempt:
    """This watches a run, and explains the first pod of a name anew at each of its attempts."""

    def __init__(self, world: World, name: str) -> None:
        self._world, self._name = world, name
        self.explained: tuple[Subject, Explanation] | None = None
        for plane in world.planes.values():
            plane.scheduler.before_attempt = partial(self._attempted, plane)
            plane.store.watch_pods(bound=partial(self._bound, plane))

    def _attempted(self, plane: ControlPlane, pod: Pod) -> None:
        self._explain(Subject(plane, pod))

    def _bound(self, plane: ControlPlane, pod: Pod) -> None:
        # Another scheduler tells nobody of its attempts, so its pods are explained once bound.
        subject = Subject(plane, pod)
        if not (self.explained or pod.initial) and is_called(subject, self._name):
            self._world.clock.at(self._world.clock.now, RECORDER, self._explain, subject)

    def _explain(self, subject: Subject) -> None:
        wanted = subject == self.explained[0] if self.explained else is_called(subject, self._name)
        if wanted:
            self.explained = subject, explain_now(self._world, subject)


def _play(playback: Playback, moment: int | None) -> None:
    world = playback.world
    world.advance(playback.until if moment is None else moment)
    end = max(world.ledger.last_change, playback.window[1])
    world.clock.stop_at(end if moment is None else moment)


def explain_pending(playback: Playback, moment: int | None) -> Iterator[Explanation]:
    """Play a run until the moment or its end, and explain one waiting pod of each workload."""
    _play(playback, moment)
    world, first_of = playback.world, dict[tuple[str, str], Subject]()
    for plane in world.planes.values():
        for pod in (pod for pod in plane.all_pods() if not pod.node):
            first_of.setdefault((plane.name, pod.shape.workload or pod.key), Subject(plane, pod))
    for subject in first_of.values():
        yield concluded(world, subject, explain_now(world, subject))


def explain_in_run(playback: Playback, pod: Any, moment: int | None) -> Explanation:
    """Play a run until the moment or its end, and explain a pod that is named or described.

    Without a moment, a pod that was placed is explained as things stood at its last attempt.
    """
    world = playback.world
    named = isinstance(pod, str) and not Path(pod).is_file()
    last_attempt = _LastAttempt(world, pod) if named and moment is None else None
    _play(playback, moment)
    if not named:
        return explain_described(world, pod)
    subject = pod_called(world, pod)
    still_waiting = subject is not None and not subject.pod.node
    if last_attempt and last_attempt.explained and not still_waiting:
        return concluded(world, *last_attempt.explained)
    if explanation := explain_named(world, pod):
        return explanation
    absence = partial(why_absent, world, pod, world.clock.now, playback.timeline.rows)
    why = absence()
    if not why and moment is not None and moment < playback.until:
        world.advance(playback.until)  # Only the rest of the run tells what controllers will make.
        why = absence()
    raise missing_pod(world, pod, why)
