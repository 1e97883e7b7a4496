"""The runs of a plan: each size on each seed and in each case. No run is made twice."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec

from sim.objects.errors import InputError
from sim.results.units import Data
from sim.runtime.running import Experiment
from sim.studies.plan.beyond_help import Allowances, Obstacle
from sim.studies.plan.losses import inputs_by_case, zone_cases
from sim.studies.plan.question import Question
from sim.studies.plan.reading import Reader, Reading, violations_of
from sim.studies.plan.search import Sizes
from sim.studies.plan.violations import PassRule
from sim.studies.sweep.sweep import Job, Outcome, Sweep

Case = tuple[str, str]  # This is the nodes that are lost, and the value of an event's `each`.
Progress = Callable[[str], None]  # It is given a line that says what is being tried.


class Trial(NamedTuple):
    """One run that a plan may make."""

    sizes: Sizes
    seed: int
    case: Case


@dataclass(frozen=True)
class TrialReading(Reading):
    """A reading, with the seed and the case of the trial that gave it."""

    seed: int
    case: Case

    @property
    def case_name(self) -> str:
        return ", ".join(filter(None, (self.case[0], self.each_case)))

    @property
    def origin(self) -> Data:
        """The fields by which the summary says where a figure comes from."""
        return {"seed": self.seed, "case": self.case_name or None}


class Trials:
    """Runs trials through a sweep when they are first needed, and keeps their readings."""

    def __init__(
        self,
        question: Question,
        reader: Reader,
        sweep: Sweep,
        progress: Progress | None,
    ) -> None:
        self._question, self._pools = question, [pool.name for pool in question.sized]
        self._reader, self._sweep, self._progress = reader, sweep, progress
        self._zone_cases = zone_cases(question.pools.values())
        self._allowances: Mapping[Case, Allowances] = {}
        self._experiments: dict[Sizes, dict[Case, Experiment]] = {}
        self._readings: dict[Trial, list[TrialReading]] = {}
        # For each seed and case, this is how many runs had been made when it last failed a size.
        self._last_failure: dict[tuple[int, Case], int] = {}
        self.rule = PassRule()  # It excuses nothing until ample sizes are known.
        # An event may name a node that a small pool lacks. Such a size is not enough.
        self.invalid: dict[Sizes, InputError] = {}

    def by_pool(self, sizes: Sizes) -> dict[str, int]:
        return dict(zip(self._pools, sizes, strict=True))

    def excuse(self, allowances: Mapping[Case, Allowances]) -> None:
        """Leave these pods out of every run's figures from now on."""
        self._allowances = allowances
        self._readings.clear()

    def enough(
        self, seeds: Sequence[int], candidates: list[Sizes], case: Case | None = None
    ) -> list[bool]:
        """Tell which sizes pass on all these seeds, in this case or else in all.

        One failure settles a size, so the seeds and cases that failed most recently go first.
        """
        trials = {sizes: self._trials(sizes, seeds, case) for sizes in candidates}
        while True:
            undecided = [
                to_run
                for sizes, of_size in trials.items()
                if not self._has_failed(sizes, of_size) and (to_run := self._not_run(of_size))
            ]
            if not undecided:
                return [not self._has_failed(sizes, trials[sizes]) for sizes in candidates]
            workers_each = -(-self._sweep.workers // len(undecided))
            for to_run in undecided:
                to_run.sort(key=lambda trial: -self._last_failure.get((trial.seed, trial.case), 0))
            self._run([trial for to_run in undecided for trial in to_run[:workers_each]])

    def readings(
        self, seeds: Sequence[int], candidates: list[Sizes], case: Case | None = None
    ) -> dict[Sizes, list[TrialReading]]:
        """Give the readings of every trial of these sizes, leaving out sizes that are invalid."""
        trials = {sizes: self._trials(sizes, seeds, case) for sizes in candidates}
        self._run([trial for of_size in trials.values() for trial in self._not_run(of_size)])
        return {
            sizes: [reading for trial in of_size for reading in self._readings[trial]]
            for sizes, of_size in trials.items()
            if sizes not in self.invalid
        }

    def experiment(self, sizes: Sizes, case: Case) -> Experiment:
        return self._experiments[sizes][case]

    def _trials(self, sizes: Sizes, seeds: Sequence[int], case: Case | None) -> list[Trial]:
        """List a size's trials: those of this case if the size has it, and else those of all."""
        if sizes not in self._experiments:
            self._experiments[sizes] = {}
            try:
                resized = self._question.inputs_at(self.by_pool(sizes))
                self._experiments[sizes] = {
                    (loss, value): self._question.experiment.with_inputs(inputs)
                    for loss, with_loss in self._question.losses.cases(resized).items()
                    for value, inputs in inputs_by_case(with_loss).items()
                }
            except InputError as error:
                self.invalid[sizes] = error
        cases = [case] if case and case in self._experiments[sizes] else self._experiments[sizes]
        return [Trial(sizes, seed, each) for seed in seeds for each in cases]

    def _not_run(self, trials: list[Trial]) -> list[Trial]:
        return [trial for trial in trials if trial not in self._readings]

    def _has_failed(self, sizes: Sizes, trials: list[Trial]) -> bool:
        readings = (reading for trial in trials for reading in self._readings.get(trial, ()))
        return sizes in self.invalid or not self.rule.passes(violations_of(readings))

    def _run(self, trials: list[Trial]) -> None:
        if self._progress and trials:
            sizes = self._describe(trials[0].sizes)
            self._progress(f"Trying {sizes}; {len(self._readings):,} runs made")
        jobs = [
            Job(self.experiment(t.sizes, t.case), t.seed, self._reader_of(t.case)) for t in trials
        ]
        for trial, outcome in zip(trials, self._sweep.run(jobs), strict=True):
            if outcome.error is not None:
                self._handle_error(trial, outcome)
                continue
            rows = [row | {"seed": trial.seed, "case": trial.case} for row in outcome.value]
            self._readings[trial] = msgspec.convert(rows, list[TrialReading])
            if not self.rule.passes(violations_of(self._readings[trial])):
                self._last_failure[trial.seed, trial.case] = len(self._readings)

    def _reader_of(self, case: Case) -> Reader:
        plain = {
            Obstacle.VOLUME: case[0] in self._zone_cases,
            Obstacle.QUOTA: not self._question.grows_quotas,
        }
        return replace(
            self._reader,
            has_loss=bool(case[0]),
            always_excused=tuple(obstacle for obstacle, is_so in plain.items() if is_so),
            allowances=tuple(sorted(self._allowances.get(case, {}).items())),
        )

    def _handle_error(self, trial: Trial, outcome: Outcome) -> None:
        """Mark the size as invalid if the input is at fault, and raise for any other error."""
        error = outcome.exception("")
        if not isinstance(error, InputError):
            raise outcome.exception(f"with {self._describe(trial.sizes)}, seed {trial.seed}: ")
        self.invalid[trial.sizes] = error

    def _describe(self, sizes: Sizes) -> str:
        return ", ".join(f"{size:,} {name}" for name, size in self.by_pool(sizes).items())
