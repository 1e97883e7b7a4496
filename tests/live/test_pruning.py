"""What a snapshot or a recording drops changes no decision."""

from pathlib import Path

import pytest

from sim.live.kinds import wanted_kinds
from sim.live.pruning import pruned
from tests.reference.matcher import read_suite, run_case

SUITES = sorted((Path(__file__).parents[1] / "reference").glob("*.gz"))


def as_taken(manifest, kinds):
    version, kind = manifest.get("apiVersion", ""), manifest.get("kind")
    model = kinds.get((version.rpartition("/")[0], kind))
    return pruned(manifest, version, kind, model) if model and "metadata" in manifest else manifest


@pytest.mark.parametrize("suite", SUITES, ids=lambda path: path.name.partition(".")[0])
def test_the_reference_cases_hold_for_pruned_objects(suite):
    kinds = wanted_kinds()
    for case in read_suite(suite)[::3]:
        steps = [step for step in case["steps"] if "refuse" not in step]
        for step in (step for step in steps if "apply" in step):
            step["apply"] = [as_taken(each, kinds) for each in step["apply"]]
        assert run_case({"steps": steps}, 0) == [], case["id"]
