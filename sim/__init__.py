"""schedsim: a fast Kubernetes scheduling simulator that makes kube-scheduler's decisions.

The names in `__all__` are the public surface. They load on first use, so that importing is quick.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim.dra.plugin import DynamicResources
    from sim.explanation import Explanation
    from sim.fleet.interface import FleetPlugin
    from sim.fleet.recommender import Recommender
    from sim.inputs.loading import read
    from sim.karmada.interface import KarmadaPlugin
    from sim.objects.errors import InputError, PluginError
    from sim.result import Result
    from sim.running import run
    from sim.scheduler.amendment import Profile
    from sim.scheduler.functions import predicate, scorer
    from sim.scheduler.interface import SKIP, Nomination, Only, Plugin, Reads, Refusal, Wait
    from sim.simulation import Simulation
    from sim.studies.auditing.study import Audit, audit
    from sim.studies.compare import compare
    from sim.studies.comparing.comparison import Comparison
    from sim.studies.fitting.study import Fit, fit
    from sim.studies.planning.answer import Plan
    from sim.studies.planning.study import plan
    from sim.studies.saved import load

__all__ = [
    "SKIP",
    "Audit",
    "Comparison",
    "DynamicResources",
    "Explanation",
    "Fit",
    "FleetPlugin",
    "InputError",
    "KarmadaPlugin",
    "Nomination",
    "Only",
    "Plan",
    "Plugin",
    "PluginError",
    "Profile",
    "Reads",
    "Recommender",
    "Refusal",
    "Result",
    "Simulation",
    "Wait",
    "audit",
    "compare",
    "fit",
    "load",
    "plan",
    "predicate",
    "read",
    "run",
    "scorer",
]

_HOMES = {
    "sim.dra.plugin": ["DynamicResources"],
    "sim.explanation": ["Explanation"],
    "sim.fleet.interface": ["FleetPlugin"],
    "sim.fleet.recommender": ["Recommender"],
    "sim.inputs.loading": ["read"],
    "sim.karmada.interface": ["KarmadaPlugin"],
    "sim.objects.errors": ["InputError", "PluginError"],
    "sim.result": ["Result"],
    "sim.running": ["run"],
    "sim.scheduler.amendment": ["Profile"],
    "sim.scheduler.functions": ["predicate", "scorer"],
    "sim.scheduler.interface": ["SKIP", "Nomination", "Only", "Plugin", "Reads", "Refusal", "Wait"],
    "sim.simulation": ["Simulation"],
    "sim.studies.auditing.study": ["Audit", "audit"],
    "sim.studies.compare": ["compare"],
    "sim.studies.comparing.comparison": ["Comparison"],
    "sim.studies.fitting.study": ["Fit", "fit"],
    "sim.studies.planning.answer": ["Plan"],
    "sim.studies.planning.study": ["plan"],
    "sim.studies.saved": ["load"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(module), name)
            return globals()[name]
    raise AttributeError(f"module 'sim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
