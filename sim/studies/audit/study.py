"""`sim.audit`, and the `Audit` that it returns."""

from __future__ import annotations

import dataclasses
import os
import statistics
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.files.contents import read_file
from sim.inputs.input_warnings import InputWarnings
from sim.inputs.loading import Inputs
from sim.inputs.recordings.lines import Recording, is_recording, read_recording
from sim.inputs.recordings.replay import replay_parts
from sim.objects.errors import InputError
from sim.objects.values.duration import SECOND
from sim.results.report.console import as_text
from sim.runtime.playback import Progress
from sim.runtime.result import Result
from sim.runtime.running import Experiment, RunOptions
from sim.runtime.world import World
from sim.scheduler.config.configuration import KIND
from sim.scheduler.config.registry import Registry
from sim.studies.audit import page as audit_page
from sim.studies.audit.auditor import Auditor, Finding
from sim.studies.audit.steps import steps_of
from sim.util.garbage_collection import fewer_collections
from sim.util.text import counted

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("time", "pod", "node", "feasible", "reason")


class Audit:
    """Tells how many of a real scheduler's decisions the simulator could have made."""

    def __init__(self, findings: list[Finding], replay: Result, warnings: list[str]) -> None:
        self._findings, self._warnings = findings, warnings
        self.replay = replay
        self.decisions = len(findings)
        self.feasible = sum(each.verdict.feasible for each in findings)
        self.best = sum(each.verdict.best for each in findings)

    @property
    def disagreements(self) -> pd.DataFrame:
        """A row for each decision whose node is refused here, or is not among the best."""
        import pandas as pd

        return pd.DataFrame(self._disagreements(), columns=list(_COLUMNS))

    def summary(self) -> dict[str, Any]:
        """Return the answer as plain JSON data. Times are seconds."""
        replayed = self.replay.summary()
        sampled = [each.verdict.outscored for each in self._findings if each.verdict.outscored]
        return {
            "format": 1,
            "decisions": self.decisions,
            "feasible": self.feasible,
            "best": self.best,
            "sampled": len(sampled),
            "outscored": statistics.median(sampled) if sampled else None,
            "reordered": sum(each.reordered for each in self._findings),
            "disagreements": self._disagreements(),
            "waits": replayed["recorded_waits"],
            "warnings": list(dict.fromkeys([*self._warnings, *replayed["warnings"]])),
        }

    def __repr__(self) -> str:
        return as_text(*audit_page.overview(self.summary()))

    def _disagreements(self) -> list[dict[str, Any]]:
        rows = (
            (binding.time / SECOND, pod, binding.node, verdict.feasible, verdict.reason)
            for binding, pod, verdict, _ in self._findings
            if not verdict.best
        )
        return [dict(zip(_COLUMNS, row, strict=True)) for row in rows]


def audit(
    recording: str | os.PathLike[str],
    config: Any = None,
    *,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    plugins: Iterable[Any] = (),
    progress: Progress | None = None,
) -> Audit:
    """Judge each binding in a recording, in the state that the cluster was in just before it.

    `config` is the real scheduler's KubeSchedulerConfiguration: a path, a manifest or a Profile.
    """
    notes, configured = InputWarnings(), _scheduler_config(config, settings, plugins)
    with fewer_collections():
        recorded = _read(recording, notes)
        copied = configured.with_copied_plugins()
        world = World(seed, copied.inputs.settings, Registry(copied.plugins))
        world.apply(copied.inputs.loaded.documents, copied.profiles)
        auditor = Auditor(world)
        findings = list(auditor.findings(steps_of(recorded), progress))
    for name, count in auditor.unjudged.items():
        text = f"{counted(count, 'binding')} by {name} left out: no profile has that name"
        notes.warn(text, recorded.source)
    replay = configured.with_inputs(_with_replay(configured.inputs, recorded))
    replay = dataclasses.replace(replay, sources=(recorded.source,))
    # The replay has the input's warnings. `world` adds false ones, for pods ahead of their claims.
    return Audit(findings, replay.run(seed), list(notes))


def _read(path: str | os.PathLike[str], notes: InputWarnings) -> Recording:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a recording, not {type(path).__name__}")
    file = read_file(path)
    if not is_recording(file):
        cause = "its first line is not one JSON object with time, type and object"
        raise InputError(f"{file.source}: is not a recording of `schedsim record`: {cause}")
    recording = read_recording(file, notes.warn)
    if recording.imported:
        problem = "an imported history lacks the order of decisions; use `schedsim record`"
        raise InputError(f"{file.source}: {problem}")
    return recording


def _scheduler_config(
    config: Any, settings: Mapping[str, Any] | None, plugins: Iterable[Any]
) -> Experiment:
    """Load only the configuration. A file that installs a scheduler has other objects too."""
    options = RunOptions(settings=settings, plugins=plugins)
    given = Experiment.of([] if config is None else [config], options)
    documents = [each for each in given.inputs.loaded.documents if each.kind == KIND]
    if config is not None and not (documents or given.profiles):
        raise InputError(f"{', '.join(given.sources) or 'config'}: holds no {KIND}")
    only = LoadedInputs(documents=tuple(documents))
    return given.with_inputs(Inputs(only).replace(settings=given.inputs.settings))


def _with_replay(inputs: Inputs, recording: Recording) -> Inputs:
    documents, trace = replay_parts(recording, "")
    loaded = inputs.loaded
    both = (*loaded.documents, *documents)
    return Inputs(dataclasses.replace(loaded, documents=both, traces=(trace,)))
