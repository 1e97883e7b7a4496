"""The Standard Workload Format, and the documented mapping for Helios."""

import re

import pytest

import sim
from tests.manifests import GPU, node
from tests.paths import DOCS, SAMPLES

SAMPLE = SAMPLES / "swf/accasim-workload.swf"
LOG = """\
; Computer: Université, 2 nodes
; MaxProcs: 8
  1   0  5 100  2 97.5 512   4 200 1024  1 7 1 -1 1 -1 -1 -1
  2  10 -1  50  3   -1 256  -1  -1   -1  0 8 1 -1 1 -1 -1 -1
  3  20  0  -1  1   -1  -1   1  -1   -1  5 8 1 -1 1 -1 -1 -1
  4  30  0  40  1   -1  -1   1  -1   -1  1 7 1 -1 1 -1 -1 -1
  4  30  0  15  1   -1  -1   1  -1   -1  2 7 1 -1 1 -1 -1 -1
"""


def documented(file, folder):
    manual = (DOCS / "inputs.md").read_text()
    text = re.search(rf"```yaml\n(traces:\n- file: {file}\n.*?)```", manual, re.S)[1]
    (folder / "scenario.yaml").write_text(text)
    return folder / "scenario.yaml"


@pytest.mark.parametrize("name", ["log.swf", "log.txt"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("latin-1", "\n")])
def test_a_job_is_a_pod(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(LOG, encoding, newline=newline)
    trace = sim.read(tmp_path / name)
    rows = trace.to_frame()[["name", "arrival", "duration", "cpu", "memory", "wait"]].fillna(-1)
    assert rows.to_numpy().tolist() == [
        ["1", 0, 100, 4, 4 * 2**20, 5],
        ["2", 10, 50, 3, 3 * 2**18, -1],
        ["4", 30, 40, 1, 0, 0],
    ]
    assert f"{tmp_path / name}: left out 1 job with no run time" in trace.warnings


def test_a_job_can_be_a_pod_for_each_processor(tmp_path):
    (tmp_path / "log.swf").write_text(LOG)
    summary = sim.run(documented("log.swf", tmp_path), *map(node, "ab")).summary()
    assert summary["pods"]["placed"] == 8
    assert summary["utilization"]["cpu"]["hours"] == pytest.approx(590 / 3600, rel=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" 97.5", "", "line 3: has 17 fields"),
        ("97.5", "n/a", "line 3: cpu_time: 'n/a' is not a number"),
        (" 50 ", " inf ", "line 4: run_time: is too large"),
    ],
)
def test_a_bad_line_is_named(tmp_path, old, new, message):
    (tmp_path / "log.swf").write_text(LOG.replace(old, new))
    with pytest.raises(sim.InputError, match=message):
        sim.read(tmp_path / "log.swf")


@pytest.mark.skipif(not SAMPLE.exists(), reason="the sample is not here")
def test_a_real_log():
    rows = sim.read(SAMPLE).to_frame()
    assert (len(rows), rows.arrival.min(), rows.arrival.max()) == (25, 561553, 3891447)
    assert (rows.cpu.sum(), rows.cpu.max(), (rows.cpu * rows.duration).sum()) == (460, 36, 6851022)


def test_helios(tmp_path):
    (tmp_path / "cluster_log.csv").write_text(
        "job_id,user,vc,gpu_num,cpu_num,node_num,state,submit_time,start_time,end_time,duration,queue\n"
        "1,u1,vcA,16,8,2,COMPLETED,2020-06-09 18:00:00,2020-06-09 18:01:00,"
        "2020-06-09 19:01:00,3600,60\n"
        "2,u2,vcB,0,4,1,FAILED,2020-06-09 18:30:00,2020-06-09 18:30:00,2020-06-09 18:30:10,10,0\n"
    )
    nodes = [node(name, 8, more={GPU: 8}) for name in "ab"]
    summary = sim.run(documented("cluster_log.csv", tmp_path), *nodes).summary()
    assert summary["pods"]["placed"] == 3
    assert summary["utilization"][GPU]["hours"] == pytest.approx(16, rel=0.001)
    assert summary["recorded_waits"]["recorded"]["max"] == 60
