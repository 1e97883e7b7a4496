"""The runs of a plan: each size on each seed, in each case. None is made twice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sim.objects.errors import InputError
from sim.results.metrics.plain import Data
from sim.runtime.running import Experiment
from sim.studies.plan.losses import Losses, split
from sim.studies.plan.reading import Reader, is_enough
from sim.studies.plan.search import Sizes
from sim.studies.sweep.sweep import Job, Outcome, Sweep

Case = tuple[str, str]  # what is lost, and the value of an event's `each`
Progress = Callable[[str], None]  # is told what is being tried


class Trial(NamedTuple):
    sizes: Sizes
    seed: int
    case: Case


class Trials:
    def __init__(
        self,
        experiment: Experiment,
        pools: Sequence[str],
        losses: Losses,
        reader: Reader,
        sweep: Sweep,
        progress: Progress | None,
    ) -> None:
        self._experiment, self._pools, self._losses = experiment, pools, losses
        self._reader, self._sweep, self._progress = reader, sweep, progress
        self._cases: dict[Sizes, dict[Case, Experiment]] = {}
        self._read: dict[Trial, list[Data]] = {}
        self._missed_at: dict[tuple[int, Case], int] = {}
        self.waived: set[str] = set()  # requirements that do not count
        self.inevitable: dict[str, None] = {}  # work that is given up at any size
        # An event may name a node that a small pool lacks. Such a size is not enough.
        self.refused: dict[Sizes, InputError] = {}

    def named(self, sizes: Sizes) -> dict[str, int]:
        return dict(zip(self._pools, sizes, strict=True))

    def in_words(self, sizes: Sizes) -> str:
        return ", ".join(f"{size:,} {name}" for name, size in self.named(sizes).items())

    def enough(self, seeds: Sequence[int], candidates: list[Sizes]) -> list[bool]:
        """One miss settles a size, so the trials that missed most lately go first."""
        trials = {sizes: self._trials(sizes, seeds) for sizes in candidates}
        while True:
            left = {
                sizes: todo
                for sizes, own in trials.items()
                if not self._missed(sizes, own)
                and (todo := [t for t in own if t not in self._read])
            }
            if not left:
                return [not self._missed(sizes, trials[sizes]) for sizes in candidates]
            share = -(-self._sweep.workers // len(left))
            for todo in left.values():
                todo.sort(key=lambda trial: -self._missed_at.get(trial[1:], 0))
            self._run([trial for todo in left.values() for trial in todo[:share]])

    def readings(self, seeds: Sequence[int], candidates: list[Sizes]) -> dict[Sizes, list[Data]]:
        """Of every trial, for the sizes that were not refused."""
        trials = {sizes: self._trials(sizes, seeds) for sizes in candidates}
        self._run([trial for own in trials.values() for trial in own if trial not in self._read])
        return {
            sizes: [reading for trial in own for reading in self._read[trial]]
            for sizes, own in trials.items()
            if sizes not in self.refused
        }

    def excuse(self, readings: list[Data]) -> None:
        """From now on, no size is blamed for the work that was given up in these runs."""
        self.inevitable |= {text: None for each in readings for text in each["given_up"]}
        for own in self._read.values():
            self._drop_inevitable(own)

    def experiment(self, sizes: Sizes, case: Case) -> Experiment:
        return self._cases[sizes][case]

    def _trials(self, sizes: Sizes, seeds: Sequence[int]) -> list[Trial]:
        if sizes not in self._cases:
            self._cases[sizes] = {}
            try:
                inputs = self._experiment.inputs.replace(pool_sizes=self.named(sizes))
                self._cases[sizes] = {
                    (loss, value): self._experiment.with_inputs(each)
                    for loss, lesser in self._losses.cases(inputs).items()
                    for value, each in split(lesser).items()
                }
            except InputError as error:
                self.refused[sizes] = error
        return [Trial(sizes, seed, case) for seed in seeds for case in self._cases[sizes]]

    def _missed(self, sizes: Sizes, trials: list[Trial]) -> bool:
        readings = (each for trial in trials for each in self._read.get(trial, ()))
        return sizes in self.refused or not all(is_enough(each, self.waived) for each in readings)

    def _run(self, trials: list[Trial]) -> None:
        if self._progress and trials:
            self._progress(
                f"Trying {self.in_words(trials[0].sizes)}; {len(self._read):,} runs made"
            )
        jobs = [Job(self.experiment(t.sizes, t.case), t.seed, self._reader) for t in trials]
        for trial, outcome in zip(trials, self._sweep.run(jobs), strict=True):
            if outcome.error is not None:
                self._fail(trial, outcome)
                continue
            origin = {"seed": trial.seed, "case": trial.case}
            self._read[trial] = [reading | origin for reading in outcome.value]
            self._drop_inevitable(self._read[trial])
            if not all(is_enough(each, self.waived) for each in self._read[trial]):
                self._missed_at[trial[1:]] = len(self._read)

    def _drop_inevitable(self, readings: list[Data]) -> None:
        for each in readings:
            each["given_up"] = [text for text in each["given_up"] if text not in self.inevitable]

    def _fail(self, trial: Trial, outcome: Outcome) -> None:
        error = outcome.exception("")
        if not isinstance(error, InputError):
            raise outcome.exception(f"with {self.in_words(trial.sizes)}, seed {trial.seed}: ")
        self.refused[trial.sizes] = error
