"""One run of a sweep: what it is, how it travels to a worker, and what comes back."""

from __future__ import annotations

import copy
import dataclasses
import io
import json
import pickle
import site
import sys
import threading
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import cloudpickle

from sim.inputs.loading import Inputs
from sim.objects.decoding import Document
from sim.objects.errors import InputError, PluginError
from sim.runtime.result import Result
from sim.runtime.running import Experiment
from sim.studies.sweep.keys import simulator
from sim.util.garbage_collection import fewer_collections
from sim.util.reuse import Answers

# A Dask worker has threads. Runs would gain nothing from them, and would share plugin classes.
_ONE_AT_A_TIME = threading.Lock()
_WORKERS_ANSWERS = Answers()


@dataclass(frozen=True)
class Job:
    """One run to make. `measure` is called on the worker, and returns data that JSON can hold."""

    experiment: Experiment
    seed: int
    measure: Callable[[Result], Any]

    @property
    def code(self) -> tuple[dict[str, Any], Callable[[Result], Any]]:
        """All of the job but its inputs and seed, which is where the user's code can be."""
        names = [each.name for each in dataclasses.fields(Experiment) if each.name != "inputs"]
        return {name: getattr(self.experiment, name) for name in names}, self.measure


@dataclass(frozen=True)
class Outcome:
    """What a job's `measure` returned, or the error that stopped the job."""

    value: Any
    error: str | None
    bad_input: bool = field(default=False, compare=False)

    def exception(self, context: str = "") -> Exception:
        """Make the error to raise if this failure leaves nothing to report."""
        return (InputError if self.bad_input else PluginError)(f"{context}{self.error}")


def run_here(job: Job, answers: Answers) -> Outcome:
    """Run a job in this process, on a copy of its plugins."""
    with answers.for_run():
        return _attempt(lambda: (job.experiment.inputs, copy.deepcopy(job.code)), job.seed)


def run_packed(
    documents: bytes, rest: bytes, code: bytes, seed: int, version: str | None = None
) -> Outcome:
    """Run a job on a worker. Each run unpacks the code anew, so plugins carry no state over."""
    if version not in (None, simulator()):
        return Outcome(None, "a worker has another version of schedsim than this one", True)
    with _ONE_AT_A_TIME, _WORKERS_ANSWERS.for_run():
        return _attempt(lambda: (_unpacked(documents, rest), pickle.loads(code)), seed)


def pack_inputs(inputs: Inputs) -> tuple[bytes, bytes]:
    """Pickle the documents apart from the rest, so that a worker can keep them between runs."""
    rest = dataclasses.replace(inputs.loaded, documents=())
    return pickle.dumps(inputs.loaded.documents), pickle.dumps(rest)


def pack_code(job: Job) -> bytes:
    """Pickle a job's code. A module that is not installed goes along whole, as workers lack it."""
    registered = cloudpickle.list_registry_pickle_by_value()
    by_value: list[types.ModuleType] = []

    class Packer(cloudpickle.Pickler):
        """Marks each of the user's own modules to be pickled by value, as it meets them."""

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, types.ModuleType | types.FunctionType | type):
                name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__
                module = sys.modules.get(name)
                if (
                    module
                    and name not in registered
                    and module not in by_value
                    and _is_users(module)
                ):
                    cloudpickle.register_pickle_by_value(module)
                    by_value.append(module)
            return super().reducer_override(value)

    packed = io.BytesIO()
    try:
        Packer(packed).dump(job.code)
    except Exception as error:
        raise InputError(
            f"a plugin or metric holds something that cannot be sent to a worker ({error}):"
            " make that inside the plugin, or use one worker"
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return packed.getvalue()


def _is_users(module: types.ModuleType) -> bool:
    """Tell whether a module is the user's own file, and not an installed package."""
    package, file = module.__name__.partition(".")[0], getattr(module, "__file__", None) or ""
    if package == "sim" or package in sys.stdlib_module_names or not file.endswith(".py"):
        return False
    return not file.startswith((*site.getsitepackages(), site.getusersitepackages()))


@lru_cache(maxsize=1)
def _unpacked(documents: bytes, rest: bytes) -> Inputs:
    return Inputs(dataclasses.replace(pickle.loads(rest), documents=_documents(documents)))


@lru_cache(maxsize=1)
def _documents(packed: bytes) -> tuple[Document, ...]:
    documents: tuple[Document, ...] = pickle.loads(packed)
    return documents


@fewer_collections()
def _attempt(unpack: Callable[[], Any], seed: int) -> Outcome:
    try:
        inputs, (fields, measure) = unpack()
        value = measure(Experiment(inputs, **fields).run(seed))
        return Outcome(json.loads(json.dumps(value)), None)  # The cache would give the same.
    except (InputError, PluginError) as error:
        return Outcome(None, str(error), isinstance(error, InputError))
    except (Exception, SystemExit) as error:
        return Outcome(None, f"{type(error).__name__}: {error}")
