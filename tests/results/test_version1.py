"""What version 0.1.0 saved for `scenarios/all-tiers.yaml` still opens, with the same content.

The files were written by that version, so never write them again.
"""

import pytest

import sim
from tests.digests import digest
from tests.paths import TESTS

RESULT = TESTS / "results/all-tiers-version1"
COMPARISON = TESTS / "studies/all-tiers-version1"


def test_a_result_of_every_tier_has_the_summary_and_tables_that_it_had():
    loaded = sim.load(RESULT)
    assert {"quota", "gangs", "devices", "clusters"} <= loaded.summary().keys()
    assert digest(loaded) == "6d54dc86a9b2"


@pytest.mark.slow
def test_a_result_of_every_tier_can_be_saved_again_with_its_report(tmp_path):
    sim.load(RESULT).save(tmp_path)
    assert digest(sim.load(tmp_path)) == digest(sim.load(RESULT))
    assert "east/research" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_comparison_of_every_tier_has_the_runs_that_it_had():
    loaded = sim.load(COMPARISON)
    baseline = loaded.runs[loaded.runs["variant"] == "baseline"]
    assert baseline["pods.submitted"].tolist() == [272, 180]
    assert baseline["latency.mean"].tolist() == pytest.approx([1597.714104, 1909.136147])
    assert "load: 1 -> 1.5" in repr(loaded)


def test_a_plan_is_plain_json_and_load_says_so(tmp_path):
    saved = (TESTS / "studies/plan-version1.json").read_text()
    (tmp_path / "plan.json").write_text(saved)
    with pytest.raises(sim.InputError, match=r"read plan\.json"):
        sim.load(tmp_path)
