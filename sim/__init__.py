"""schedsim: a fast Kubernetes scheduling simulator that makes kube-scheduler's decisions.

The names in `__all__` are the public surface. They load on first use, so that importing is quick.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim.inputs.loading import read
    from sim.live.prometheus.importing import History, history
    from sim.objects.errors import InputError, PluginError
    from sim.runtime.explain.explanation import Explanation
    from sim.runtime.result import Result
    from sim.runtime.running import run
    from sim.runtime.simulation import Simulation
    from sim.scheduler.config.functions import predicate, scorer
    from sim.scheduler.config.profile_patch import Profile
    from sim.scheduler.framework.interface import (
        SKIP,
        Nomination,
        Only,
        Plugin,
        Reads,
        Refusal,
        Wait,
    )
    from sim.studies.audit.study import Audit, audit
    from sim.studies.compare.comparison import Comparison
    from sim.studies.compare.study import compare
    from sim.studies.fit.study import Fit, fit
    from sim.studies.plan.answer import Plan
    from sim.studies.plan.study import plan
    from sim.studies.saved import load
    from sim.studies.upgrade.study import Upgrade, upgrade
    from sim.tiers.dra.plugin import DynamicResources
    from sim.tiers.multicluster.fleet.interface import FleetPlugin
    from sim.tiers.multicluster.fleet.recommender import Recommender
    from sim.tiers.multicluster.karmada.interface import KarmadaPlugin

__all__ = [
    "SKIP",
    "Audit",
    "Comparison",
    "DynamicResources",
    "Explanation",
    "Fit",
    "FleetPlugin",
    "History",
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
    "Upgrade",
    "Wait",
    "audit",
    "compare",
    "fit",
    "history",
    "load",
    "plan",
    "predicate",
    "read",
    "run",
    "scorer",
    "upgrade",
]

# The module that defines each public name.
_MODULES = {
    "read": "sim.inputs.loading",
    "History": "sim.live.prometheus.importing",
    "history": "sim.live.prometheus.importing",
    "InputError": "sim.objects.errors",
    "PluginError": "sim.objects.errors",
    "Explanation": "sim.runtime.explain.explanation",
    "Result": "sim.runtime.result",
    "run": "sim.runtime.running",
    "Simulation": "sim.runtime.simulation",
    "predicate": "sim.scheduler.config.functions",
    "scorer": "sim.scheduler.config.functions",
    "Profile": "sim.scheduler.config.profile_patch",
    "SKIP": "sim.scheduler.framework.interface",
    "Nomination": "sim.scheduler.framework.interface",
    "Only": "sim.scheduler.framework.interface",
    "Plugin": "sim.scheduler.framework.interface",
    "Reads": "sim.scheduler.framework.interface",
    "Refusal": "sim.scheduler.framework.interface",
    "Wait": "sim.scheduler.framework.interface",
    "Audit": "sim.studies.audit.study",
    "audit": "sim.studies.audit.study",
    "Comparison": "sim.studies.compare.comparison",
    "compare": "sim.studies.compare.study",
    "Fit": "sim.studies.fit.study",
    "fit": "sim.studies.fit.study",
    "Plan": "sim.studies.plan.answer",
    "plan": "sim.studies.plan.study",
    "Upgrade": "sim.studies.upgrade.study",
    "upgrade": "sim.studies.upgrade.study",
    "load": "sim.studies.saved",
    "DynamicResources": "sim.tiers.dra.plugin",
    "FleetPlugin": "sim.tiers.multicluster.fleet.interface",
    "Recommender": "sim.tiers.multicluster.fleet.recommender",
    "KarmadaPlugin": "sim.tiers.multicluster.karmada.interface",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sim' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_MODULES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
