"""Cron schedules, run times that a dump shows, and plans that have CronJobs."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.objects.values.cron import Schedule
from tests.controllers.support import (
    cron_job,
    dump_file,
    dumped,
    dumped_pod,
    play,
    submitted,
    warnings_of,
)
from tests.manifests import job, node, owned_by

NODE, DAY = node("n", cpu=64), 86400
POOL = {"pools": {"general": {"allocatable": {"cpu": 1}}}}


def run_from(date, schedule, until, **spec):
    dated = NODE | {"metadata": NODE["metadata"] | {"creationTimestamp": date}}
    return submitted(play(dated, cron_job(schedule, **spec), until=until))


@pytest.mark.parametrize(
    ("fields", "days"),
    [
        ("*/2 * 1", [3, 5, 7, 9, 11, 12, 13]),
        ("*/1 * 1", [5, 12]),
        ("? * mon", [5, 12]),
        ("1-31 * 1", list(range(2, 14))),
        ("2 * */6", [2, 3, 4, 10, 11]),
        ("* jan 1/2", [2, 5, 7, 9, 12]),
    ],
)
def test_day_fields(fields, days):
    times = run_from("2026-01-01T00:00:00Z", f"0 0 {fields}", "12d1h")  # It is a Thursday.
    assert [time / DAY + 1 for time in times] == days


@pytest.mark.parametrize(
    ("date", "hours"), [("2026-03-28", [1.5, 48.5]), ("2026-10-24", [0.5, 24.5, 25.5, 49.5])]
)
def test_daylight_saving_skips_a_run_or_repeats_it(date, hours):
    times = run_from(f"{date}T00:00:00Z", "30 2 * * *", "60h", timeZone="Europe/Berlin")
    assert [time / 3600 for time in times] == hours


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(["America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu", "Europe/London"]),
    st.sampled_from([(3, 28), (4, 4), (9, 5), (10, 3), (10, 24)]),
    st.sets(st.integers(0, 59), min_size=1, max_size=2),
    st.sets(st.sampled_from([0, 1, 2, 3, 23]), min_size=1),
    st.sampled_from([0, 1, 6]),
)
def test_a_schedule_is_due_at_the_minutes_that_match(zone, day, minutes, hours, weekday):
    lists = [",".join(map(str, each)) for each in (minutes, hours)]
    schedule = Schedule(f"{lists[0]} {lists[1]} * * {weekday}", zone)
    start = datetime(2026, *day, tzinfo=UTC)
    time = int(start.timestamp()) * 10**9
    for minute in range(1, 3 * 1440):
        local = (start + timedelta(minutes=minute)).astimezone(ZoneInfo(zone))
        if local.minute in minutes and local.hour in hours and local.isoweekday() % 7 == weekday:
            time = schedule.after(time)
            assert time == int(local.timestamp()) * 10**9


@pytest.mark.parametrize("schedule", ["0 0 * * 7", "0 0 L * *", "0 0 * * 1#2", "*/0 * * * *"])
def test_what_kubernetes_refuses_is_an_error(schedule):
    with pytest.raises(sim.InputError, match="Kubernetes takes"):
        play(NODE, cron_job(schedule))


def test_too_many_runs_are_refused_before_the_run():
    with pytest.raises(sim.InputError, match=r"CronJob tick.*runs of CronJobs.*limit of 5,000,000"):
        play(NODE, cron_job("* * * * *"), until="36500d")
    assert len(submitted(play(NODE, cron_job("* * 31 2 *"), until="36500d"))) == 0


def at(time):
    return f"2026-03-01T{time}Z"


def run_times(*objects):
    pods = play(NODE, *objects, until="59m", settings={"latency": {"startup": 0}}).pods
    return set((pods["ended_seconds"] - pods["bound_seconds"]).dropna().round())


def complete(name, start, end, pods=1, completions=None):
    conditions = [{"type": "Complete", "status": "True"}]
    made = job(name, pods, completions=completions)
    return dumped(
        made, "CronJob/tick", startTime=at(start), completionTime=at(end), conditions=conditions
    )


def succeeded(owner, start, end):
    ended = [{"name": "main", "state": {"terminated": {"finishedAt": at(end)}}}]
    status = {"phase": "Succeeded", "startTime": at(start), "containerStatuses": ended}
    return dumped_pod("done", "n", owner) | {"status": status}


@pytest.mark.parametrize(
    ("success", "active", "seconds"),
    [("11:50:08", 0, 8), ("11:52:00", 1, 720), ("11:40:30", 1, 30), ("11:20:30", 0, 30)],
)
def test_a_run_time_from_the_status(success, active, seconds):
    status = {"lastScheduleTime": at("11:50:00"), "lastSuccessfulTime": at(success)}
    tick = dumped(cron_job("*/10 * * * *", run=None), **status, active=[{"name": "j"}] * active)
    assert run_times(tick) == {seconds}


def test_a_run_time_from_finished_siblings():
    tick = dumped(cron_job("*/10 * * * *", run=None))
    jobs = [
        complete("a", "11:00:00", "11:00:10"),
        complete("b", "11:10:00", "11:12:00", pods=2, completions=6),
        complete("c", "11:20:00", "11:29:00"),
    ]
    active = [dumped(job("d"), "CronJob/tick"), dumped_pod("d-x", "n", "Job/d")]
    assert run_times(tick, *jobs, *active) == {40}
    assert run_times(tick, *jobs, succeeded("Job/a", "11:00:03", "11:00:10")) == {7}
    assert run_times(dumped(cron_job("*/10 * * * *", run="5s")), *jobs) == {5}


def test_a_running_job_has_the_run_time_of_its_cron_job():
    tick = dumped(cron_job("0 0 * * *", run=None))
    tick["metadata"]["annotations"] = {"schedsim.io/run-time": "90s"}
    assert run_times(tick, owned_by("CronJob/tick", job("d"))) == {90}


def test_a_run_time_from_a_job_that_is_under_way(tmp_path):
    half = dumped(job("j", pods=2, completions=8), startTime=at("11:50:00"), succeeded=4)
    assert run_times(half) == {300}
    assert run_times(dump_file(tmp_path, half, succeeded("Job/j", "11:50:00", "11:54:00"))) == {240}


def plan(*objects, **options):
    return sim.plan(POOL, *objects, require="latency.max <= 1m", workers=1, cache=False, **options)


def named(name, schedule, **spec):
    return cron_job(schedule, **spec) | {"metadata": {"name": name}}


def test_jobs_with_no_run_time_do_not_pile_up():
    result = play(NODE, cron_job("*/5 * * * *", run=None), until="1d")
    assert submitted(result) == [300]
    assert "give it the annotation schedsim.io/run-time" in warnings_of(result)
    assert plan(cron_job("*/5 * * * *", run=None), until="1d").sizes == {"general": 1}


@pytest.mark.parametrize(
    ("schedules", "run", "nodes"),
    [
        (["0 2 * * *", "30 2 * * *", "0 9 * * *"], "1h", 2),
        (["@hourly"], "150m", 3),
        (["0 23 * * 6", "30 0 * * 0"], "2h", 2),
        (["0 2 13 * *", "0 2 * * 5", "@hourly"], "10m", 3),
        (["0 0 29 2 *", "@every 49h"], "1m", 1),
    ],
)
@pytest.mark.slow
def test_a_plan_covers_the_cycle(schedules, run, nodes):
    answer = plan(*(named(f"c{i}", each, run=run) for i, each in enumerate(schedules)))
    assert answer.sizes == {"general": nodes}
    assert answer.summary()["warnings"] == []


def test_a_plan_warns_of_a_cron_job_that_comes_after_until():
    answer = plan(named("a", "@hourly"), named("b", "@weekly"), until="3h")
    assert "CronJob b (first due at 3 d)" in " ".join(answer.summary()["warnings"])


def test_a_run_without_until_ends_although_each_job_outlasts_the_next_start():
    result = play(NODE, cron_job("@hourly", run="90m"), events=[{"at": "2h", "apply": node("m")}])
    assert submitted(result) == [3600, 7200]
