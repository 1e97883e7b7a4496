"""Slurm's accounting, workbooks, tables of nodes, units and filters."""

from datetime import datetime, time, timedelta

import openpyxl
import pandas as pd
import pytest

import sim
from sim.objects.errors import InputError
from tests.inputs.support import of_kind, refusal, timeline, write

GPU, GIB = "nvidia.com/gpu", 2**30
AT = "2026-05-04T0{}:00:00".format
SACCT = [
    ["JobID", "State", "Priority", "Submit", "Start", "End", "Elapsed", "ReqMem", "AllocTRES"],
    ["7", "COMPLETED", "9", AT(1), AT(2), AT(4), "02:00:00", "32G"],
    ["7.batch", "COMPLETED", "", AT(2), AT(2), AT(4), "02:00:00", "", "cpu=2,mem=16G,node=1"],
    ["7.0", "COMPLETED", "", AT(2), AT(2), AT(4), "02:00:00", "", "cpu=4,mem=32G,node=2"],
    ["8_1", "RUNNING", "5", AT(2), AT(2), "Unknown", "1-00:00:00", "1G", "cpu=1,mem=1G,node=1"],
    ["8_[2-9]", "PENDING", "5", AT(2), "Unknown", "Unknown", "00:00:00", "1G", ""],
]
SACCT[1].append("cpu=4,gres/gpu:a100=2,gres/gpu=2,gres/gpumem=80G,mem=32G,node=2")


def parsable(rows):
    return "".join("|".join(row) + "\n" for row in rows)


def aligned(rows, width=70):
    lines = [rows[0], ["-" * width] * len(rows[0]), *rows[1:]]
    cut = [[c if len(c) <= width else c[: width - 1] + "+" for c in line] for line in lines]
    return "".join(" ".join(cell.rjust(width) for cell in line) + " \n" for line in cut)


@pytest.mark.parametrize("form", [parsable, aligned])
@pytest.mark.parametrize("columns", [None, {"name": "JobID", "memory": "ReqMem"}])
def test_sacct_gives_a_pod_for_each_node_of_each_job(tmp_path, form, columns):
    trace = sim.read(write(tmp_path, "jobs.txt", form(SACCT)), columns)
    frame = trace.to_frame()
    assert frame[["name", "pods", "cpu", "memory", GPU, "duration", "wait"]].values.tolist() == [
        ["7", 2, 2, 16 * GIB, 1, 7200, 3600],
        ["8_1", 1, 1, GIB, 0, 86400, 0],
    ]
    assert frame.priority.isna().all()
    assert ["left out 1 job that never started" in text for text in trace.warnings] == [True]


@pytest.mark.parametrize(
    ("asked", "gib"), [("4194304K", 2), ("1024Mc", 3), ("5Gn", 5), ("1.50T", 768), ("2048", 1)]
)
def test_slurms_memory_is_binary_and_may_be_per_cpu_or_node(tmp_path, asked, gib):
    text = f"JobID|Submit|Elapsed|NNodes|NCPUS|ReqMem\n1|{AT(1)}|10:00|2|6|{asked}\n"
    frame = sim.read(write(tmp_path, "jobs.txt", text)).to_frame()
    assert (frame.memory[0], frame.duration[0]) == (gib * GIB, 600)


def test_sacct_output_that_lacks_something_says_what_to_run(tmp_path):
    assert "cut short; run sacct with -P" in refusal(write(tmp_path, "a", aligned(SACCT, 20)))
    assert "run `sacct -a" in refusal(write(tmp_path, "b", "JobID|AllocCPUS|State\n1|2|FAILED"))


@pytest.mark.parametrize(
    ("header", "cell", "amount"),
    [
        ("memory", "512 MiB", 2**29),
        ("memory", "2 gb", 2 * 10**9),
        ("Memory (GiB)", "2", 2 * GIB),
        ("CPU [millicores]", "250", 0.25),
        ("CPU (cores)", "3", 3),
        ("cpu", "4 vCPUs", 4),
        ("cpu", "50%", 0.5),
    ],
)
def test_units_as_spreadsheets_write_them(header, cell, amount):
    frame = sim.read(pd.DataFrame({"arrival": [0], "Duration (min)": 2, header: cell})).to_frame()
    assert (frame.duration[0], frame[header.split()[0].lower()][0]) == (120, amount)


def test_a_job_that_never_ran_is_left_out_and_counted():
    frame = pd.DataFrame({"arrival": 0, "A": [None, 1], "B": [None, 3], "duration": None, "cpu": 1})
    trace = sim.read(frame, {"start": "A", "end": "B"})
    assert trace.to_frame().duration.tolist() == [2]
    assert "left out 1 job" in str(trace.warnings)
    assert "did you mean" not in str(trace.warnings)


@pytest.mark.parametrize("times", [("2026-03-02", "1970-01-01"), (1772442000, 0)])
def test_a_row_of_1970_is_named(times):
    message = refusal(pd.DataFrame({"arrival": times, "duration": 1, "cpu": 1}))
    assert "row 1: arrival" in message
    assert "is in 1970" in message


HISTORY = pd.DataFrame(
    {
        "name": ["a", "b", "c"],
        "Sent": ["2026-03-01", "2026-03-02", "2026-03-03"],
        "duration": ["10m", "2h", "1d"],
        "cpu": [1, 2.0, 4],
        "memory": ["1Gi", "512Mi", "3Gi"],
        "End state": ["DONE", "CANCELLED by 7", "FAILED"],
    }
)


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("End state == done", "a"),
        ("End state != CANCELLED*", "ac"),
        ("End state in (DONE, FAILED)", "ac"),
        ("End state not in (DONE, FAILED)", "b"),
        ("cpu = 2.0", "b"),
        ("memory >= 1Gi", "ac"),
        ("duration > 30m", "bc"),
        (["arrival >= 2026-03-02", "Sent < 2026-03-03"], "b"),
    ],
)
def test_a_filter_keeps_the_rows_that_meet_it(where, names):
    assert "".join(sim.read(HISTORY, {"arrival": "Sent"}, where=where).to_frame().name) == names


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("End stat == DONE", "did you mean End state"),
        ("End state == OK", "leaves no row; End state holds 'DONE'"),
        ("cpu > 1 and cpu < 3", "is not one condition"),
        ("arrival > 5", "compares a date with a length of time"),
    ],
)
def test_a_bad_filter(where, expected):
    with pytest.raises(InputError, match=expected):
        sim.read(HISTORY, {"arrival": "Sent"}, where=where)


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        for row in rows:
            page.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


JOBS = [
    ["Jobs of March"],
    [],
    ["name", "arrival", "duration", "cpu"],
    [1, datetime(2026, 3, 2, 9), time(1, 30), 1.125],
    [2, datetime(2026, 3, 2, 10), timedelta(hours=26), "0,5"],
]


def test_a_workbook_keeps_its_dates_times_and_numbers(tmp_path):
    frame = sim.read(workbook(tmp_path, Notes=[["Read me"]], Jobs=JOBS)).to_frame()
    assert frame.values[:, :4].tolist() == [["1", 0, 5400, 1.125], ["2", 3600, 93600, 0.5]]


def test_a_workbook_is_not_read_in_part(tmp_path):
    path = workbook(tmp_path, March=JOBS, April=JOBS[:4])
    assert "has tables on the sheets March, April" in refusal(path)
    assert len(sim.read(path, sheet="April")) == 1
    path = workbook(tmp_path, Jobs=[*JOBS, [3, datetime(2026, 3, 3), "=60*60", 1]])
    assert "cell C6: a formula has no value" in refusal(path)


def test_a_table_of_nodes(tmp_path):
    text = (
        "Hostname,vCPUs,RAM (GiB),gpu_count,GPU model,Zone,Taints,Price per hour,labels.rack\n"
        "a,96,512,4,A100,z1,gpu=yes:NoSchedule,$12.50,r1\nb,8,32,,,z2,,0.4,\n"
    )
    path = write(tmp_path, "nodes.csv", text)
    line = timeline(path)
    a, b = of_kind(line, "Node").values()
    assert a["spec"]["taints"] == [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
    assert (a["metadata"]["labels"]["rack"], b["spec"]["taints"], line.warnings) == ("r1", [], [])
    pools = sim.inputs.loading.load(path).pools
    assert (pools["A100"].price, pools["default"].zones) == (12.5, ("z2",))
    room = pools["A100"].allocatable
    assert (room["cpu"], room["memory"], room[GPU]) == (96_000, 512 * GIB, 4000)
    assert "lists nodes, not pods" in refusal({"traces": [str(path)]})
    assert "'a' is there twice" in refusal(write(tmp_path, "n.csv", text.replace("\nb", "\na")))


def test_a_row_may_stand_for_several_nodes():
    frame = pd.DataFrame({"pool": "big", "zone": ["a", "b"], "Node count": [2, 1], "cpu": 4})
    assert list(of_kind(timeline(frame), "Node")) == ["big-1", "big-2", "big-3"]


def test_a_header_that_is_a_label_of_karpenters_gives_a_label():
    frame = pd.DataFrame({"node": ["a"], "cpu": 4, "karpenter.sh/capacity-type": "spot"})
    assert sim.run(frame).summary()["nodes"] == 1
    assert "spot" in str(of_kind(timeline(frame), "Node")["a"]["metadata"]["labels"])


def test_pods_with_a_column_of_their_nodes_are_not_nodes():
    assert "no column arrival" in refusal(pd.DataFrame({"pod": ["p"], "node": "n", "cpu": 1}))
