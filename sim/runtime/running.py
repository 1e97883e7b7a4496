"""`sim.run`, and the `Experiment` through which every study makes its runs."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from sim.inputs import loading
from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.values.duration import Duration
from sim.results.metrics.requirements import Requirement
from sim.runtime.explain.explanation import Explanation
from sim.runtime.explain.in_run import explain_in_run, explain_pending
from sim.runtime.playback import Case, Playback, Progress
from sim.runtime.result import Result, result_of, worst_of
from sim.runtime.unnamed_plugins import enabling_unnamed, plugins_named_by
from sim.runtime.world import World
from sim.scheduler.config.plugin_file import PluginFile
from sim.scheduler.config.profile_patch import Profile
from sim.scheduler.config.registry import Registry

Span = float | str | timedelta


@dataclass(frozen=True)
class RunOptions:
    """The options that `run`, `compare`, `plan` and `fit` share. docs/python.md describes them."""

    until: Span | None = None
    warm_up: Span | None = None
    load: float | None = None
    repack: bool | None = None
    require: str | Iterable[str] = ()
    settings: Mapping[str, Any] | None = None
    plugins: Iterable[Any] = ()
    allow_python: bool = False
    traffic: Any = None

    def applied_to(self, inputs: loading.Inputs) -> loading.Inputs:
        """Override a scenario's fields with the options that were given, and add requirements."""
        more = (self.require,) if isinstance(self.require, str) else tuple(self.require)
        inputs = inputs.replace(
            until=_span(self.until, "until"),
            warm_up=_span(self.warm_up, "warm-up"),
            load=self.load,
            traffic=self.traffic,
            repack=self.repack,
            settings=self.settings,
            require=inputs.requirements + more,
        )
        for text in inputs.requirements:
            Requirement.parse(text)
        return inputs

    def listed_plugins(self) -> list[Any]:
        """List the plugins and paths in `plugins`, which can also be a single path."""
        return [self.plugins] if isinstance(self.plugins, str | PathLike) else list(self.plugins)

    def read_plugins(self, inputs: loading.Inputs) -> tuple[Any, ...]:
        """Gather a scenario's plugins and those that were given, and read the files among them.

        Raise InputError if the scenario names a file that the user has not agreed to run.
        """
        given = self.listed_plugins()
        agreed = {Path(each).resolve() for each in given if isinstance(each, str | PathLike)}
        of_scenario = [path for path in inputs.plugin_files if path.resolve() not in agreed]
        if of_scenario and not self.allow_python:
            raise InputError(
                f"{of_scenario[0]}: a scenario runs Python only if you ask: "
                "read the file, then add --allow-python (allow_python=True in Python)"
            )
        return tuple(
            PluginFile.read(each) if isinstance(each, str | PathLike) else each
            for each in (*of_scenario, *given)
        )


@dataclass(frozen=True)
class Experiment:
    """All that a run depends on but its seed. It holds no files, so a worker can be sent one."""

    inputs: loading.Inputs
    profiles: tuple[Profile, ...] = ()
    plugins: tuple[Any, ...] = ()
    sources: tuple[str, ...] = ()  # These are the paths that were given, which messages name.
    covers_cron_cycle: bool = False  # If this is set, CronJobs go on after the other input ends.

    @classmethod
    def of(cls, given: Iterable[Any], options: RunOptions | None = None) -> Experiment:
        """Load whatever `run` takes, and apply the options. Raise InputError for bad input."""
        experiment = cls.as_given(given, options)
        return experiment.with_unnamed_plugins([experiment])

    @classmethod
    def as_given(cls, given: Iterable[Any], options: RunOptions | None = None) -> Experiment:
        """Do as `of`, but leave off the plugins that nothing names, since a variant still may."""
        options, items = options or RunOptions(), flattened(given)
        loaded = loading.load(*(item for item in items if type(item) is not Profile))
        inputs = options.applied_to(loaded)
        profiles = tuple(item for item in items if type(item) is Profile)
        paths = tuple(str(item) for item in items if isinstance(item, str | PathLike))
        return cls(inputs, profiles, options.read_plugins(inputs), paths)

    def with_unnamed_plugins(self, study: Iterable[Experiment]) -> Experiment:
        """Enable the supplied plugins that none of a study's experiments names."""
        if not self.plugins:
            return self
        named = set[str]().union(*(plugins_named_by(e.inputs, e.profiles) for e in study))
        added = enabling_unnamed(self.plugins, named)
        return dataclasses.replace(self, profiles=(*added, *self.profiles))

    def with_inputs(self, inputs: loading.Inputs) -> Experiment:
        return dataclasses.replace(self, inputs=inputs)

    def with_copied_plugins(self) -> Experiment:
        """Copy the plugins, so that no later run sees the state that this one leaves in them."""
        profiles, plugins = copy.deepcopy((self.profiles, self.plugins))
        return dataclasses.replace(self, profiles=profiles, plugins=plugins)

    def playback(self, seed: int) -> Playback:
        """Build a world at time 0, with no events or rows on its clock yet."""
        world = World(seed, self.inputs.settings, Registry(self.plugins))
        return Playback(
            world, self.inputs.timeline(world.streams.arrays), self.profiles, self.sources
        )

    def run_each(self, seed: int, progress: Progress | None = None) -> dict[str, Result]:
        """Run each case of an event with `each`. Without one, the result has the empty name."""
        playback, results = self.playback(seed), {}
        cases: Sequence[Case | None] = playback.cases() or [None]
        for number, case in enumerate(cases):
            if number:
                playback = self.playback(seed)
            playback.schedule(case)
            if self.covers_cron_cycle:
                playback.cover_cron_cycle()
            share = partial(_report_share, progress, number, len(cases)) if progress else None
            run = playback.play(share)
            del playback  # Free the world, since the metrics will take as much memory.
            results["=".join(case or ())] = result_of(run, partial(self._explain_case, seed, case))
        return results

    def run(self, seed: int, progress: Progress | None = None) -> Result:
        """Make one run. If an event has several cases, return the worst, which holds them all."""
        results = self.run_each(seed, progress)
        return results.get("") or worst_of(results)

    def explain(self, pod: Any, seed: int, at: Span | None = None) -> Explanation:
        """Run until `at` or the end, and explain a pod that is named or described."""
        return self._explain_case(seed, None, pod, at)

    def explain_pending(self, seed: int, at: Span | None = None) -> Iterator[Explanation]:
        """Run until `at` or the end, and explain one waiting pod of each workload."""
        return explain_pending(self._scheduled(seed, None), _span(at, "at"))

    def _explain_case(self, seed: int, case: Case | None, pod: Any, at: Span | None) -> Explanation:
        return explain_in_run(self._scheduled(seed, case), pod, _span(at, "at"))

    def _scheduled(self, seed: int, case: Case | None) -> Playback:
        playback = self.playback(seed)
        playback.schedule(case or next(iter(playback.cases()), None))
        if self.covers_cron_cycle:
            playback.cover_cron_cycle()
        return playback


def run(
    *inputs: Any,
    seed: int = 0,
    until: Span | None = None,
    warm_up: Span | None = None,
    load: float | None = None,
    traffic: Any = None,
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
    options = RunOptions(
        until, warm_up, load, repack, require, settings, plugins, allow_python, traffic
    )
    return Experiment.of(inputs, options).run(seed)


def flattened(given: Iterable[Any]) -> list[Any]:
    """List some inputs, with the items of each list among them in its place."""
    return [part for item in given for part in (item if type(item) is list else [item])]


def _report_share(progress: Progress, part: int, parts: int, done: float) -> None:
    progress((part + done) / parts)


def _span(value: Span | None, name: str) -> int | None:
    return None if value is None else int(decode(value, Duration, name))
