"""Whole runs: inputs in, a Result out."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from sim.engine.clock import RECORDER
from sim.inputs import loading
from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import Duration
from sim.results.metrics.requirements import Requirement
from sim.runtime.control_plane import ControlPlane
from sim.runtime.explain.explanation import (
    Explanation,
    Subject,
    concluded,
    explain_described,
    explain_named,
    explain_now,
    is_called,
    missing_pod,
    pod_called,
    why_absent,
)
from sim.runtime.playback import Playback, Progress
from sim.runtime.result import Result, result_of, worst_of
from sim.runtime.world import World
from sim.scheduler.config.plugin_file import PluginFile
from sim.scheduler.config.profile_patch import Profile
from sim.scheduler.config.registry import Registry

Span = float | str | timedelta


@dataclass(frozen=True)
class Experiment:
    """All that a run depends on but its seed. It holds no files, so a worker can be sent one."""

    inputs: loading.Inputs
    profiles: tuple[Profile, ...] = ()
    plugins: tuple[Any, ...] = ()
    sources: tuple[str, ...] = ()  # the paths that were given, for messages

    @classmethod
    def of(
        cls,
        given: Iterable[Any],
        *,
        until: Span | None = None,
        warm_up: Span | None = None,
        load: float | None = None,
        repack: bool | None = None,
        require: str | Iterable[str] = (),
        settings: Mapping[str, Any] | None = None,
        plugins: Iterable[Any] = (),
        allow_python: bool = False,
    ) -> Experiment:
        flat = [each for item in given for each in (item if type(item) is list else [item])]
        inputs = loading.load(*(each for each in flat if type(each) is not Profile))
        more = (require,) if isinstance(require, str) else tuple(require)
        inputs = inputs.replace(
            until=_span(until, "until"),
            warm_up=_span(warm_up, "warm-up"),
            load=load,
            repack=repack,
            settings=settings,
            require=inputs.requirements + more,
        )
        for text in inputs.requirements:
            Requirement.parse(text)
        sources = [plugins] if isinstance(plugins, str | PathLike) else list(plugins)
        asked_for = {Path(each).resolve() for each in sources if isinstance(each, str | PathLike)}
        for path in inputs.plugin_files:
            if path.resolve() not in asked_for and not allow_python:
                raise InputError(
                    f"{path}: a scenario runs Python only if you ask: "
                    "read the file, then add --allow-python (allow_python=True in Python)"
                )
        sources = [*(p for p in inputs.plugin_files if p.resolve() not in asked_for), *sources]
        files = [PluginFile.read(s) if isinstance(s, str | PathLike) else s for s in sources]
        profiles = tuple(each for each in flat if type(each) is Profile)
        paths = tuple(str(each) for each in flat if isinstance(each, str | PathLike))
        return cls(inputs, profiles, tuple(files), paths)

    def with_inputs(self, inputs: loading.Inputs) -> Experiment:
        return dataclasses.replace(self, inputs=inputs)

    def playback(self, seed: int) -> Playback:
        """A world at time 0, with nothing scheduled yet."""
        world = World(seed, self.inputs.settings, Registry(self.plugins))
        return Playback(
            world, self.inputs.timeline(world.streams.arrays), self.profiles, self.sources
        )

    def run_each(self, seed: int, progress: Progress | None = None) -> dict[str, Result]:
        """One result for each case of an event with `each`, or else one under the empty name."""
        playback, results = self.playback(seed), {}
        cases: list[Any] = playback.cases() or [None]
        for number, case in enumerate(cases):
            playback = self.playback(seed) if number else playback
            playback.schedule(case)
            share = progress and partial(_within, progress, number, len(cases))
            run = playback.play(share)
            del playback  # the world is as large as the metrics are about to be
            results["=".join(case or ())] = result_of(run)
        return results

    def run(self, seed: int, progress: Progress | None = None) -> Result:
        results = self.run_each(seed, progress)
        return results.get("") or worst_of(results)

    def explain(self, pod: Any, seed: int, at: Span | None = None) -> Explanation:
        """A pod of the run is explained at its last try, and any other at the end."""
        playback = self.playback(seed)
        playback.schedule(next(iter(playback.cases()), None))
        world, moment = playback.world, _span(at, "at")
        named = isinstance(pod, str) and not Path(pod).is_file()
        last_try: list[Any] = []

        def note(subject: Subject) -> None:
            if subject == last_try[0] if last_try else is_called(subject, pod):
                last_try[:] = subject, explain_now(world, subject)

        def tried(plane: ControlPlane, each: Pod) -> None:
            note(Subject(plane, each))

        def bound(plane: ControlPlane, each: Pod) -> None:
            """Another scheduler tells nobody of its tries."""
            if not (last_try or each.initial) and is_called(subject := Subject(plane, each), pod):
                world.clock.at(world.clock.now, RECORDER, note, subject)

        for plane in world.planes.values() if named and moment is None else ():
            plane.scheduler.before_attempt = partial(tried, plane)
            plane.store.watch_pods(bound=partial(bound, plane))
        world.advance(playback.until if moment is None else moment)
        world.clock.stop_at(
            max(world.ledger.last_change, playback.window[1]) if moment is None else moment
        )
        if not named:
            return explain_described(world, pod)
        found = pod_called(world, pod)
        if last_try and not (found and not found.pod.node):
            return concluded(world, *last_try)
        if explanation := explain_named(world, pod):
            return explanation
        absent = partial(why_absent, world, pod, world.clock.now, playback.timeline.rows)
        why = absent()
        if not why and moment is not None and moment < playback.until:
            world.advance(playback.until)  # only the run can tell what controllers will make
            why = absent()
        raise missing_pod(world, pod, why)


def run(
    *inputs: Any,
    seed: int = 0,
    until: Span | None = None,
    warm_up: Span | None = None,
    load: float | None = None,
    repack: bool | None = None,
    require: str | Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    plugins: Iterable[Any] = (),
    allow_python: bool = False,
) -> Result:
    """Simulate any mix of scenarios, manifests, folders, dumps, tables and Profiles.

    The options override a scenario's fields of the same names, and `require` adds to its
    requirements. `plugins` has plugins and Python files; the files that a scenario names are run
    only with `allow_python`. Raise InputError for bad input, and PluginError if a plugin fails.
    """
    experiment = Experiment.of(
        inputs,
        until=until,
        warm_up=warm_up,
        load=load,
        repack=repack,
        require=require,
        settings=settings,
        plugins=plugins,
        allow_python=allow_python,
    )
    return experiment.run(seed)


def _within(progress: Progress, part: int, parts: int, done: float) -> None:
    progress((part + done) / parts)


def _span(value: Span | None, name: str) -> int | None:
    return None if value is None else int(decode(value, Duration, name))
