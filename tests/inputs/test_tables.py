import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim.inputs.loading import load, read
from sim.objects.errors import InputError
from sim.objects.values.duration import DAY, NEVER, SECOND
from tests.inputs.support import dumped_node, of_kind, refusal, running_pod, timeline, write
from tests.manifests import workload
from tests.paths import TRACES, needs_traces
from tests.properties import examples

GPU = "nvidia.com/gpu"
HEADER = "name,arrival,duration,cpu,memory"
CLEAN = f"{HEADER}\na,0,600,0.5,1Gi\nb,30.5,,2,512Mi\n"
DATED = f"{HEADER}\na,{{}},600,0.5,1Gi\nb,{{}},,2,512Mi\n"


def seconds(times):
    return [None if time == NEVER else time / SECOND for time in times]


def jobs(count, gap=60.0, **columns):
    usual = {"arrival": np.arange(count) * gap, "duration": np.arange(count) + 1}
    return pd.DataFrame(usual | {"cpu": 1, "memory": "1Gi"} | columns)


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5,1Gi", '"0,5",1Gi').replace("30.5", '"30,5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title": "Jobs: March, all teams\n\n" + CLEAN,
    "header case and spaces": CLEAN.replace(HEADER, "Name, ARRIVAL, Duration, CPU, Memory"),
    "blank rows": CLEAN.replace("\nb", "\n\n,,,,\n  \nb") + "\n\n",
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "out of order": f"{HEADER}\nb,30.5,,2,512Mi\na,0,600,0.5,1Gi",
    "gzip": gzip.compress(CLEAN.encode()),
    "units": f"{HEADER}\na,0s,10m,500m,1024Mi\nb,30s500ms,,2000m,0.5Gi\n",
    "clock times": f"{HEADER}\na,0:00:00,0-00:10:00,0.5,1Gi\nb,0:00:30.5,,2,512Mi\n",
    "unix times": DATED.format(1772442000, 1772442030.5),
    "rfc 3339": DATED.format("2026-03-02T09:00:00Z", "2026-03-02T10:00:30.5+01:00"),
    "month first": DATED.format("3/14/2026 12:00 PM", "3/14/2026 12:00:30.5 PM"),
    "day first": DATED.format("14/03/26 00:00", "14/03/26 00:00:30.5"),
    "dotted dates": DATED.format("02.03.2026", "02.03.2026 00:00:30.5"),
    "month names": DATED.format("2 Mar 2026 09:00", "2 Mar 2026 09:00:30.5"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    line = timeline(write(tmp_path, "jobs.csv", SAVED[form]))
    [rows] = line.rows
    assert rows.names.to_pylist() == ["a", "b"]
    assert seconds(rows.arrival) == [0, 30.5]
    assert seconds(rows.run_time) == [600, None]
    assert rows.resources == ("cpu", "memory")
    assert rows.requests.tolist() == [[500, 2**30], [2000, 2**29]]
    assert line.warnings == []


def test_frames_and_parquet_keep_their_types(tmp_path):
    frame = pd.DataFrame(
        {
            "name": [10_000_000_000, 2],
            "arrival": pd.to_datetime(["2026-03-02 09:00", "2026-03-02 09:01"], utc=True),
            "duration": pd.to_timedelta(["10min", None]),
            "cpu": [0.1 + 0.2, 2],
            "memory": pd.Categorical(["1Gi", "1Gi"]),
        }
    )
    frame.to_parquet(tmp_path / "jobs")
    for given_as in (frame, frame.set_index("name"), tmp_path / "jobs"):
        [rows] = timeline(given_as).rows
        assert rows.names.to_pylist() == ["10000000000", "2"]
        assert (seconds(rows.arrival), seconds(rows.run_time)) == ([0, 60], [600, None])
        assert rows.requests[:, 0].tolist() == [300, 2000]


BAD = {
    "quantity": ("\n\na,0,1,lots,1Gi", "row 3: cpu: 'lots' is not a quantity"),
    "negative": ("\na,0,-1,1,1Gi", "row 2: duration: '-1' is negative"),
    "no arrival": ("\na,,1,1,1Gi", "row 2: arrival: is empty"),
    "ragged": ("\na,0,1,1,1Gi\n \nb,0,1,1,5,1Gi", "row 4: has 6 cells, and the header has 5"),
    "date order": ("\na,01/02/2026,1,1,1Gi", "give the trace `dates: dayFirst`"),
    "no such day": ("\na,2026-02-30 10:00,1,1,1Gi", "row 2: arrival: '2026-02-30' is not a time"),
    "thousands": ('\na,0,"1,234",1,1Gi', "row 2: duration: '1,234' can be read in two ways"),
    "minutes or hours": ("\na,0,10:30,1,1Gi", "may be hours or minutes"),
    "milliseconds": ("\na,1772442000000,1,1,1Gi", "give the column's unit"),
    "mixed zones": ("\na,2026-03-02T09:00+01:00,1,1,1Gi\nb,2026-03-02T09:00,1,1,1Gi", "no UTC"),
    "gpus": (",gpu\na,0,1,1,1Gi,1.5", "row 2: gpu: '1.5' is neither a share"),
    "pods": (",pods\na,0,1,1,1Gi,2000000000", "limit of 1,000,000"),
    "priority": (",priority\na,0,1,1,1Gi,1.5", "row 2: priority: '1.5' is not a whole number"),
    "totals": ("\na,0,1,1,1Gi\nTotal,0,1,1,1Gi", "row 3: remove this row of totals"),
    "open quote": (',app\na,0,1,1,1Gi,"x\nb,0,1,1,1Gi,y\n', "quote"),
    "day numbers": (",end\na,46083.375,,1,1Gi,46083.5", "a spreadsheet's day numbers"),
    "a column twice": (",CPU\na,0,1,1,1Gi,2", "mean the same"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_cells_are_named(tmp_path, case):
    rest, expected = BAD[case]
    assert expected in refusal(write(tmp_path, "jobs.csv", HEADER + rest))


def test_a_misspelt_duration_is_not_taken_for_running_for_ever():
    frame = jobs(2).rename(columns={"duration": "durration"})
    assert "there is no column duration (did you mean durration?)" in refusal(frame)


def test_options_settle_what_is_ambiguous(tmp_path):
    text = "arrival;duration;cpu\n01/02/2026;1.234;1,500\n02/02/2026;1;1"
    path = write(tmp_path, "jobs.csv", text)
    one = read(path, decimal=",", dates="dayFirst").to_frame()
    other = read(path, decimal=".", dates="monthFirst").to_frame()
    assert (one.arrival[1], one.duration[0], one.cpu[0]) == (86400, 1234, 1.5)
    assert (other.arrival[1], other.duration[0], other.cpu[0]) == (31 * 86400, 1.234, 1500)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"memory": 64}, "memory 64 means 64 bytes"),
        ({"prioritty": 1}, "not used: prioritty (did you mean priority?)"),
        ({"cpu": [1, None]}, "row 1: cpu: is empty, so its pods ask for none"),
        ({"pods": ["2E+00", None]}, "row 1: pods: is empty, so the job has one pod"),
        ({"name": ["\u00e9", "e\u0301"], "arrival": 0}, "a name is repeated with the same"),
        ({"name": "same", "arrival": 0}, "repeated with the same arrival in 1 row"),
    ],
)
def test_doubtful_tables_get_a_warning(columns, expected):
    line = timeline(jobs(2, **columns))
    assert [expected in text for text in line.warnings] == [True]
    assert len(set(line.rows[0].names.to_pylist())) == 2


def test_runs_of_one_name_at_other_times_get_no_warning():
    line = timeline(jobs(2, name="build", arrival=[0, 60]))
    assert (line.warnings, line.rows[0].names.to_pylist()) == ([], ["build", "build.2"])


def test_optional_columns_describe_the_pods():
    frame = jobs(2, gpu=[0.25, 2], priority=[7, "high"], app="a", queue=["q", None], pods=[1, 3])
    [rows] = timeline(frame).rows
    first, second = (
        rows.template_with(rows.template[i], rows.requests[i].tolist()) for i in (0, 1)
    )
    assert (first.gpu_share, first.spec.priority) == (250, 7)
    assert first.labels == {"app": "a", "kueue.x-k8s.io/queue-name": "q"}
    assert (second.spec.priority_class_name, second.labels) == ("high", {"app": "a"})
    assert rows.pods.tolist() == [1, 3]


HISTORY = pd.DataFrame(
    {
        "Job ID": ["ran", "running", "cancelled"],
        "Submitted": [0, 1, 2],
        "Started": [1, 3, None],
        "Ended": [4, None, 5],
        "Workers": [2, 1, 1],
        "Mem GB": [8, 1, 1],
        "CPUs": [600, 100, 100],
        "Team": ["x", "y", "y"],
    }
)
MAPPING = {
    "name": "job id",
    "arrival": "Submitted min",
    "start": "Started min",
    "end": "Ended min",
    "pods": "Workers",
    "memory": "Mem GB Gi",
    "cpu": "CPUs %",
    "labels.team": "Team",
}


def test_a_mapping_with_units():
    frame = read(HISTORY, MAPPING, requests_per="job").to_frame().fillna(-1)
    assert frame.duration.tolist() == [180, -1, -1]
    assert frame.wait.tolist() == [60, 120, -1]
    assert frame.deadline.tolist() == [-1, -1, 300]
    assert (frame.cpu[0], frame.memory[0], frame["labels.team"][0]) == (3, 4 * 2**30, "x")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"pods": "Worker"}, r"no column Worker \(did you mean Workers\?\)"),
        ({"durration": "Ended"}, "did you mean duration"),
        ({"cpu": "CPUs parsecs"}, "parsecs is not a unit of cpu"),
        ({"end": "Ended s"}, "Ended: '4' is before"),
    ],
)
def test_a_bad_mapping(change, expected):
    with pytest.raises(InputError, match=expected):
        read(HISTORY, MAPPING | change)


def test_rows_choose_their_templates():
    templates = {"big": workload("Job", "big", parallelism=4), "one": running_pod("one")}
    [rows] = timeline(read(jobs(2, template=["big", "one"]), templates=templates)).rows
    assert rows.pods.tolist() == [4, 1]
    assert rows.templates[rows.template[0]].labels == {"app": "big"}


def test_beside_a_dump_the_first_row_arrives_at_once():
    late = jobs(2, arrival=[100, 160])
    assert seconds(timeline(late).rows[0].arrival) == [100, 160]
    assert seconds(timeline(late, dumped_node("a")).rows[0].arrival) == [0, 60]
    assert seconds(timeline(read(late, start="1h"), dumped_node("a")).rows[0].arrival) == [
        3600,
        3660,
    ]


def test_dated_tables_keep_in_step_and_their_names_apart():
    one, two = timeline(jobs(1, arrival="2026-03-02"), jobs(1, arrival="2026-03-01")).rows
    assert (one.arrival[0], two.arrival[0]) == (DAY, 0)
    assert one.names[0] != two.names[0]


def test_a_table_stands_in_for_the_dumps_jobs():
    dump = [
        workload("CronJob", "c"),
        workload("Job", "j"),
        running_pod("j-1", owner="Job/j"),
        running_pod("web"),
    ]
    line = timeline(dump, read(jobs(1), replaces="Job"))
    assert [each.data["metadata"]["name"] for each in line.documents] == ["web"]


@examples(25)
@given(st.floats(0.1, 3), st.integers(0, 9))
def test_load_resamples_rows_and_keeps_their_times(factor, seed):
    inputs = load(jobs(50))
    [rows] = timeline(inputs.replace(load=factor), seed=seed).rows
    [more] = timeline(inputs.replace(load=factor + 0.3), seed=seed).rows
    assert abs(len(rows) - 50 * factor) <= 0.51
    assert (rows.run_time == rows.arrival // 60 + SECOND).all()
    assert len(set(rows.names.to_pylist())) == len(rows)
    assert set(rows.names.to_pylist()) <= set(more.names.to_pylist())


def test_compressing_keeps_run_times():
    [rows] = timeline(read(jobs(3), compress=4)).rows
    assert (seconds(rows.arrival), seconds(rows.run_time)) == ([0, 15, 30], [1, 2, 3])


def test_resampling_draws_whole_days_and_leaves_out_a_short_last_one():
    [rows] = timeline(read(jobs(50, gap=3600), resample_days=20)).rows
    assert seconds(rows.arrival) == [hour * 3600 for hour in range(20 * 24)]
    assert set(seconds(rows.run_time[::24])) == {1, 25}


@pytest.mark.parametrize("share", [0.1, 0.9, 3])
def test_filling_asks_for_a_share_of_the_cluster(share):
    pods = read(pd.DataFrame({"cpu": 1, "memory": "1Gi", "gpu": [0, 0.5, 1] * 20}))
    cluster = {"pools": {"gpu": {"nodes": 10, "allocatable": {"cpu": 8, GPU: 8}}}}
    one, two = (timeline(cluster, pods.fill(share, of=GPU), seed=s).rows[0] for s in (0, 1))
    assert 0 <= share * 80_000 - one.requests[:, 2].sum() < 1000
    assert seconds(one.arrival) == list(range(len(one)))
    assert (one.run_time == NEVER).all()
    assert one.names.to_pylist() != two.names.to_pylist()
    assert "no node has" in refusal(dumped_node("a"), pods.fill(share, of=GPU))


@needs_traces
def test_openb():
    path = TRACES / "openb_pod_list_gpuspec33.csv"
    line, raw = timeline(TRACES / "openb_node_list_all_node.csv", path), pd.read_csv(path)
    room = [each["status"]["allocatable"] for each in of_kind(line, "Node").values()]
    assert (len(room), sum(int(each.get(GPU, 0)) for each in room)) == (1523, 6212)
    [rows] = line.rows
    ran = rows.run_time != NEVER
    asked = (raw.cpu_milli * (raw.deletion_time - raw.scheduled_time)).sum()
    assert (rows.requests[ran, 0] * (rows.run_time[ran] // SECOND)).sum() == asked
    assert (rows.deadline != NEVER).sum() == (~ran).sum() == 897
    assert rows.requests[:, 2].sum() == (raw.num_gpu * raw.gpu_milli).sum()
    tied = np.array([bool(t.spec.affinity.node_affinity.required) for t in rows.templates])
    assert tied[rows.template].sum() == raw.gpu_spec.notna().sum()


@needs_traces
def test_dlrm():
    [rows] = timeline(TRACES / "disaggregated_DLRM_trace.csv").rows
    assert (len(rows), rows.initial.sum(), (rows.deadline != NEVER).sum()) == (23871, 7280, 2603)
    assert len({each.labels["app"] for each in rows.templates}) == 156
    first = rows.templates[rows.template[0]]
    assert (first.labels, first.max_per_node) == ({"app": "app_0", "role": "HN"}, 8)
    assert rows.requests[0].tolist() == [12000, 120 * 2**30, 640 * 2**30, 25, 1000]


@pytest.mark.parametrize(("more", "is_warned"), [("", False), (",status", True)])
def test_an_empty_duration_is_warned_of_in_an_export(more, is_warned, tmp_path):
    (tmp_path / "t.csv").write_text(f"arrival,duration,cpu{more}\n0,5,1{more}\n1,,1{more}\n")
    warnings = read(tmp_path / "t.csv").warnings
    assert any("is empty, so the job runs for ever" in text for text in warnings) == is_warned
