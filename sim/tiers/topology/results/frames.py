"""Free domains as a DataFrame."""

from __future__ import annotations

import numpy as np
import pandas as pd

from sim.results.facts import Facts
from sim.results.metrics.columns import categorical, in_seconds
from sim.results.metrics.steps import changes
from sim.tiers.topology.results import metrics


def free_domains(facts: Facts) -> pd.DataFrame:
    """Return `Result.free_domains`, which has a row for each change in a level."""
    names, parts = list[str](), [np.zeros((4, 0), np.int64)]
    for level, of_node in metrics.levels(facts):
        steps, free, present = metrics.free_domains(facts, of_node)
        columns = np.stack([np.full(len(free), len(names)), steps.time, free, present])
        parts.append(columns[:, changes(free, present)])
        names.append(level)
    code, time, free, present = np.concatenate(parts, axis=1)
    return pd.DataFrame(
        {
            "level": categorical(code, names),
            "time_seconds": in_seconds(time),
            "free": free,
            "domains": present,
        }
    )
