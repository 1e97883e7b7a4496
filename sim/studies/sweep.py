"""Many runs at once, each kept as it ends."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from typing import Self

import loky

from sim.objects.errors import InputError
from sim.studies.jobs import Job, Outcome
from sim.studies.run_cache import RunCache
from sim.studies.run_keys import environment, key_of
from sim.studies.workers import DaskCluster, LocalProcesses, ThisProcess, Workers

__all__ = ["Job", "Outcome", "Sweep"]


class Sweep:
    """Runs jobs on `workers` local processes, by default one for each core, or on a Dask cluster.

    One worker means this process. `cache` is a folder, True for the usual one, or False for none.
    """

    def __init__(
        self,
        workers: int | None = None,
        dask: str | None = None,
        cache: str | PathLike[str] | bool = True,
    ) -> None:
        if workers is not None and (not isinstance(workers, int) or workers < 1):
            raise InputError(f"workers: must be a whole number, 1 or more, and not {workers!r}")
        if workers is not None and dask is not None:
            raise InputError("give workers or dask, not both: a Dask cluster has its own workers")
        self._cache = RunCache(None if cache is True else cache) if cache else None
        self._environment = environment() if cache else None
        self._workers: Workers
        if dask is not None:
            self._workers = DaskCluster(dask)
        else:
            count = workers or loky.cpu_count()
            self._workers = LocalProcesses(count) if count > 1 else ThisProcess()
        self.reused = 0  # runs that were found in the cache

    @property
    def workers(self) -> int:
        """How many runs can go on at once."""
        return self._workers.count

    def run(
        self, jobs: Sequence[Job], progress: Callable[[int, int], None] | None = None
    ) -> list[Outcome]:
        """An outcome for each job, in order. `progress` is told how many of how many have ended."""
        keys = list(self._keys(jobs))
        outcomes: dict[int, Outcome] = {}
        for number, key in enumerate(keys):
            if self._cache and key:
                with suppress(KeyError):
                    outcomes[number] = Outcome(self._cache.get(key), None)
        self.reused += len(outcomes)
        if progress:
            progress(len(outcomes), len(jobs))
        left = {number: job for number, job in enumerate(jobs) if number not in outcomes}
        for number, outcome in self._workers.run(left):
            outcomes[number] = outcome
            if self._cache and (key := keys[number]) and outcome.error is None:
                self._cache.put(key, outcome.value)
            if progress:
                progress(len(outcomes), len(jobs))
        return [outcomes[number] for number in range(len(jobs))]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._workers.close()

    def _keys(self, jobs: Sequence[Job]) -> Iterator[str | None]:
        known: dict[tuple[int, int], str | None] = {}
        for job in jobs:
            pair, inputs = (id(job.experiment), id(job.measure)), job.experiment.inputs
            if pair not in known:
                known[pair] = self._environment and key_of(
                    self._environment, inputs.fingerprint(), job.code
                )
            yield known[pair] and key_of(known[pair], int(job.seed))
