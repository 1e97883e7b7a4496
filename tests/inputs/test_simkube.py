"""SimKube's traces, as inputs of a run."""

import gzip

import msgspec
import pytest

import sim
from tests.manifests import deployment, node, workload

START = 1_750_000_020 + 20  # This is 20 s past a minute.


def trace(path, *events, lifecycles=None, **more):
    """Write a trace. Each event has its time, the objects it applies and those it deletes."""
    rows = [{"ts": START + t, "applied_objs": new, "deleted_objs": gone} for t, new, gone in events]
    data = {"version": 2, "config": {}, "events": rows, "pod_lifecycles": lifecycles or {}}
    path.write_bytes(msgspec.msgpack.encode(data | more))
    return path


def finished(*runs):
    return {7: [{"Finished": [START + start, START + end]} for start, end in runs]}


def lives(*inputs):
    pods = sim.run(*inputs, node("n", cpu=16)).pods.fillna({"ended_seconds": -1})
    return sorted(
        zip(pods["submitted_seconds"].round(), pods["ended_seconds"].round(), strict=True)
    )


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_workloads_are_scaled_and_deleted_on_time(tmp_path, kind):
    spec = {"priorityClassName": "not-traced", "terminationGracePeriodSeconds": 0}
    one, two = (workload(kind, replicas=n, pod_spec=spec) for n in (1, 2))
    events = (0, [one], []), (100, [two], []), (200, [one], []), (300, [], [one]), (400, [], [])
    assert lives(trace(tmp_path / "a.sktrace", *events)) == [(0, 300), (100, 200)]


@pytest.mark.parametrize("applied", [0, 10])
def test_each_run_of_a_cron_job_lasts_as_long_as_it_did(tmp_path, applied):
    job = workload("Job")["spec"]
    cron = workload("CronJob", "tick") | {"spec": {"schedule": "* * * * *"}}
    cron["spec"]["jobTemplate"] = {"spec": job}
    runs = {("batch/v1.CronJob", "default/tick"): finished((41, 51), (101, 131), (161, 166))}
    events = (0, [], []), (applied, [cron], []), (200, [], [cron])
    path = trace(tmp_path / "a.sktrace", *events, lifecycles=runs)
    assert lives(path) == [(40, 50), (100, 130), (160, 165)]


def test_the_pods_of_a_job_run_for_their_mean_time(tmp_path):
    runs = {("batch/v1.Job", "default/web"): finished((5, 15), (5, 35)) | {8: [{"Running": 9}]}}
    job = workload("Job", parallelism=2, completions=2)
    path = trace(tmp_path / "a.sktrace", (0, [], []), (5, [job], []), lifecycles=runs)
    assert lives(path) == [(5, 25), (5, 25)]
    assert any("their mean time" in text for text in sim.run(path, node("n")).summary()["warnings"])


def test_a_trace_is_known_by_its_content_and_found_in_a_folder(tmp_path):
    path = trace(tmp_path / "a.sktrace", (0, [deployment("web", 2)], []))
    (tmp_path / "trace.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert lives(tmp_path / "trace.gz") == lives(tmp_path) == [(0, -1), (0, -1)]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 3}, "version: only SimKube's format 2"),
        ({"events": []}, "the trace has no objects"),
        ({"events": [{"ts": "noon"}]}, r"events\[0\].ts"),
        (
            {"events": [{"ts": 1, "applied_objs": [{}]}]},
            r"events\[0\]: expected objects with a kind",
        ),
    ],
)
def test_a_bad_trace_is_named(tmp_path, fields, message):
    with pytest.raises(sim.InputError, match=f"a.sktrace: .*{message}"):
        sim.run(trace(tmp_path / "a.sktrace", **fields))


def test_a_trace_that_is_cut_short_is_refused(tmp_path):
    path = trace(tmp_path / "a.sktrace", (0, [deployment("web")], []))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(sim.InputError, match="cut short"):
        sim.run(path)
