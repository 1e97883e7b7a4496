"""Where runs happen: in this process, in local processes, or on a Dask cluster."""

from __future__ import annotations

import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Protocol

import loky

from sim.objects.errors import InputError
from sim.studies.sweep.jobs import Job, Outcome, pack_code, pack_inputs, run_here, run_packed
from sim.studies.sweep.keys import simulator
from sim.util.reuse import Answers

_CONNECT_SECONDS = 10
_FIRST_WORKER_SECONDS = 60
_DIED = "the process that ran it died: it may have run out of memory, or a plugin crashed it"


class Workers(Protocol):
    """Somewhere to run jobs, `count` of them at a time."""

    count: int

    def run(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Outcome]]:
        """Yield each job's number and outcome as its run ends."""

    def close(self) -> None: ...


class ThisProcess:
    """Runs jobs one after another in the calling process, where a debugger reaches them."""

    count = 1

    def __init__(self) -> None:
        self._answers = Answers()

    def run(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Outcome]]:
        return ((number, run_here(job, self._answers)) for number, job in jobs.items())

    def close(self) -> None:
        self._answers = Answers()


class LocalProcesses:
    """Runs jobs in child processes. Each is a pool of its own, so a crash fails only one run."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._idle: list[loky.ProcessPoolExecutor] = []
        self._busy: dict[Future[Outcome], tuple[int, loky.ProcessPoolExecutor]] = {}

    def run(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Outcome]]:
        waiting = deque(_packed(jobs))
        while waiting or self._busy:
            while waiting and len(self._busy) < self.count:
                number, inputs, code, seed = waiting.popleft()
                pool = self._idle.pop() if self._idle else _process()
                self._busy[pool.submit(run_packed, *inputs, code, seed)] = number, pool
            for future in wait(self._busy, return_when=FIRST_COMPLETED).done:
                number, pool = self._busy.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    pool.shutdown()
                    yield number, Outcome(None, _DIED)
                else:
                    self._idle.append(pool)
                    yield number, future.result()

    def close(self) -> None:
        for pool in (*self._idle, *(pool for _, pool in self._busy.values())):
            pool.shutdown(kill_workers=True)
        self._idle, self._busy = [], {}


class DaskCluster:
    """Runs jobs on the workers of a Dask scheduler that is already running."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
            from distributed.comm import get_address_host_port
        except ImportError:
            raise InputError("a Dask cluster needs schedsim's `dask` extra") from None
        try:
            get_address_host_port(address)  # A Client with a bad address hangs as it closes.
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"{address}: no Dask scheduler answers there ({error})") from None
        try:
            self._client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError:
            self.close()
            raise InputError(f"{address}: the Dask cluster has no workers") from None
        self.count = max(1, len(self._client.nthreads()))

    def run(self, jobs: Mapping[int, Job]) -> Iterator[tuple[int, Outcome]]:
        from distributed import KilledWorker, as_completed

        submit, shared, numbers = self._client.submit, {}, {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            for number, inputs, code, seed in _packed(jobs):
                # As a task, and not scattered, the inputs outlive the worker that holds them.
                for part in inputs:
                    if part not in shared:
                        shared[part] = submit(bytes, part, pure=False)
                parts = [shared[part] for part in inputs]
                future = submit(run_packed, *parts, code, seed, simulator(), pure=False)
                numbers[future] = number
        for future in as_completed(numbers, loop=self._client.loop):
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = Outcome(None, _DIED)
            except Exception as error:
                outcome = Outcome(None, f"Dask: {type(error).__name__}: {error}")
            yield numbers[future], outcome

    def close(self) -> None:
        self._client.close()


def _process() -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(1, initializer=_watch_parent, initargs=(os.getpid(),))


def _watch_parent(parent: int) -> None:
    """Set a worker up to leave Ctrl-C to its parent, and to end if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _packed(jobs: Mapping[int, Job]) -> Iterator[tuple[int, tuple[bytes, bytes], bytes, int]]:
    """Yield each job's number, pickled inputs and code, and seed. Shared parts are pickled once."""
    inputs: dict[int, tuple[bytes, bytes]] = {}
    code: dict[tuple[int, int], bytes] = {}
    for number, job in jobs.items():
        data, pair = id(job.experiment.inputs), (id(job.experiment), id(job.measure))
        if data not in inputs:
            inputs[data] = pack_inputs(job.experiment.inputs)
        if pair not in code:
            code[pair] = pack_code(job)
        yield number, inputs[data], code[pair], job.seed
