"""What version 0.1.0 saved for `scenarios/all-tiers.yaml` still opens, with the same content.

The files were written by that version, so never write them again.
"""

import hashlib
import json

import pytest

import sim
from tests.digests import digest, rounded
from tests.paths import TESTS

RESULT = TESTS / "results/all-tiers-version1"
COMPARISON = TESTS / "studies/all-tiers-version1"
# This has the summary that version 0.1.0 gave for RESULT, and a checksum of each table.
CONTENTS = TESTS / "results/all-tiers-version1-contents.json"


def without_new_keys(now, then):
    if isinstance(then, dict):
        return {key: without_new_keys(now[key], part) for key, part in then.items()}
    return now


def test_a_result_of_every_tier_has_the_summary_and_tables_that_it_had():
    loaded = sim.load(RESULT)
    then = json.loads(CONTENTS.read_text(), parse_float=rounded)
    now = json.loads(json.dumps(loaded.summary(full=True)), parse_float=rounded)
    assert {"quota", "gangs", "devices", "clusters"} <= then["summary"].keys()
    assert without_new_keys(now, then["summary"]) == then["summary"]
    for name, table in then["tables"].items():
        frame = getattr(loaded, name)[table["columns"]]
        text = frame.to_csv(float_format="%.10g", lineterminator="\n")
        assert hashlib.sha256(text.encode()).hexdigest() == table["sha256"], name


def test_a_result_that_recorded_no_jobs_or_labels_has_none():
    loaded = sim.load(RESULT)
    assert loaded.jobs.empty
    assert loaded.summary()["jobs"]["submitted"] == 0
    assert loaded.pods["job"].isna().all()
    assert not any(loaded.pods["labels"]) and not any(loaded.nodes["labels"])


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
