"""Makes many runs at once, and reuses those that are in the cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Self

import loky

from sim.objects.errors import InputError
from sim.studies.sweep.cache import RunCache
from sim.studies.sweep.jobs import Job, Outcome
from sim.studies.sweep.keys import environment, key_of
from sim.studies.sweep.workers import DaskCluster, LocalProcesses, ThisProcess, Workers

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

    @property
    def workers(self) -> int:
        """How many runs can go on at once."""
        return self._workers.count

    def run(
        self, jobs: Sequence[Job], progress: Callable[[int, int], None] | None = None
    ) -> list[Outcome]:
        """Give each job's outcome, in order. `progress` is told how many of how many have ended."""
        outcomes: dict[int, Outcome] = {}
        for number, outcome in self.each(jobs):
            outcomes[number] = outcome
            if progress:
                progress(len(outcomes), len(jobs))
        return [outcomes[number] for number in range(len(jobs))]

    def each(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Outcome]]:
        """Yield each job's index and outcome as it ends. If you stop early, close the sweep."""
        keys, to_run = list(self._keys(jobs)), dict(enumerate(jobs))
        for number, key in enumerate(keys):
            if self._cache and key and (cached := self._cache.get(key)):
                del to_run[number]
                yield number, cached
        for number, outcome in self._workers.run(to_run):
            if self._cache and (key := keys[number]) and outcome.error is None:
                self._cache.put(key, outcome.value)
            yield number, outcome

    def holds(self, job: Job) -> bool:
        """Tell whether the cache has a job's outcome."""
        (key,) = self._keys([job])
        return bool(self._cache and key and self._cache.get(key))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._workers.close()
        if self._cache:
            self._cache.prune()

    def _keys(self, jobs: Sequence[Job]) -> Iterator[str | None]:
        """Yield each job's key in the cache, or None for a job that must always run."""
        known: dict[tuple[int, int], str | None] = {}
        for job in jobs:
            pair, inputs = (id(job.experiment), id(job.measure)), job.experiment.inputs
            if any(getattr(plugin, "live", False) for plugin in job.experiment.plugins):
                known[pair] = None  # It asks a service, whose answers may change.
            elif pair not in known:
                # A result repeats the input's warnings, which the fingerprint leaves out.
                known[pair] = self._environment and key_of(
                    self._environment, inputs.fingerprint(), inputs.loaded.warnings, job.code
                )
            yield known[pair] and key_of(known[pair], int(job.seed))
