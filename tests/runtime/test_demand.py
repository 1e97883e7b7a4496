"""When `at: peak` is, and the peak demand that `inspect` prints."""

import json

import pytest
from typer.testing import CliRunner

import sim
from sim.cli.main import app
from tests.manifests import pod

GPUS = {"gpu.nvidia.com": 4}
POOLS = {"p": {"nodes": 3, "allocatable": {"cpu": 8}, "devices": GPUS}}
SMALL = {"arrivals": {"burst": 2, "start": "5h"}, "runTime": "10m", "requests": {"cpu": 1}}


def job_spec(pods):
    template = {"spec": pod("", cpu=2)["spec"] | {"restartPolicy": "Never"}}
    return {"parallelism": pods, "completions": pods, "template": template}


def batch(kind, spec, name="j", run="1h"):
    meta = {"name": name, "annotations": {"schedsim.io/run-time": run}}
    return {"apiVersion": "batch/v1", "kind": kind, "metadata": meta, "spec": spec}


def cron(schedule, pods, run="1h", **more):
    spec = {"schedule": schedule, "jobTemplate": {"spec": job_spec(pods)}, **more}
    return batch("CronJob", spec, run=run)


def peak(*inputs, events=(), warm_up=0, **workloads):
    scenario = {
        "pools": POOLS,
        "workloads": {"small": SMALL, **workloads},
        "events": [*events, {"at": "peak", "cordon": "p-0", "for": "1m"}],
        "until": "12h",
    }
    warnings = sim.run(scenario, *inputs, warm_up=warm_up).summary()["warnings"]
    return next(text.partition("the peak is at ")[2] for text in warnings if "the peak" in text)


def test_claimed_devices_can_be_the_scarcest_resource():
    train = {"arrivals": {"burst": 3, "start": "1h"}, "runTime": "1h", "devices": GPUS}
    assert peak(train=train) == "1 h, when the demand for devices of gpu.nvidia.com is highest"


@pytest.mark.parametrize(
    ("given", "time"),
    [
        (cron("0 2 * * *", 6), "2.02 h"),
        (cron("0 2 * * *", 6, suspend=True), "5 h"),
        (cron("0 1-3 * * *", 3, run="150m"), "3.02 h"),
        (cron("0 1-2 * * *", 3, run="90m", concurrencyPolicy="Replace"), "1.02 h"),
        (cron("0 2 * * *", 6, run="50s"), "2.01 h"),
        (batch("Job", job_spec(6)), "1 min"),
    ],
)
def test_jobs_and_cron_jobs_count(given, time):
    assert peak(given).startswith(time + ",")


@pytest.mark.parametrize("applied", [batch("Job", job_spec(6)), pod("big", cpu=6, run=600)])
def test_what_an_event_applies_counts(applied):
    assert peak(events=[{"at": "3h", "apply": applied}]).startswith("3.02 h,")


def test_a_cron_job_that_kueue_would_unsuspend_counts():
    given = cron("0 2 * * *", 6)
    given["spec"]["jobTemplate"]["metadata"] = {"labels": {"kueue.x-k8s.io/queue-name": "q"}}
    given["spec"]["jobTemplate"]["spec"]["suspend"] = True
    assert peak(given).startswith("2.02 h,")


@pytest.mark.parametrize(("warm_up", "time"), [("150m", "2.5 h"), ("4h", "5 h")])
def test_the_peak_is_not_in_the_warm_up(warm_up, time):
    assert peak(cron("0 2 * * *", 6), warm_up=warm_up).startswith(time + ",")


def test_scaling_and_deleting_count_beside_rows():
    web = {"replicas": 1, "requests": {"cpu": 1}}
    events = [{"at": "2h", "scale": {"deployment/web": 9}}]
    assert peak(web=web, events=events).startswith("5 h,")
    events.append({"at": "3h", "delete": "deployment/web"})
    assert peak(web=web, events=events).startswith("2.02 h,")


def test_inspect_adds_a_cron_job_to_what_is_always_there(tmp_path):
    web = {"replicas": 3, "requests": {"cpu": 1}}
    scenario = {"pools": POOLS, "workloads": {"web": web}, "until": "1d"}
    (tmp_path / "scenario.json").write_text(json.dumps(scenario))
    (tmp_path / "cron.json").write_text(json.dumps(cron("0 14 * * *", 6)))
    printed = CliRunner().invoke(app, ["inspect", str(tmp_path), "--json"]).stdout
    cpu = json.loads(printed)["resources"]["cpu"]
    assert (cpu["peak_demand"], cpu["peak_at"]) == (3 + 12, 14 * 3600)
