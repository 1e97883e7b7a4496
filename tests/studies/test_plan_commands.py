"""`schedsim plan` and `schedsim fit`, and what a plan saves."""

import json
from pathlib import Path

import pytest

import sim
from tests.cli.test_commands import schedsim  # noqa: F401
from tests.manifests import node, pod
from tests.studies.test_plan import SMALL, ZONED, plan, web

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]
QUICK = ("--workers", "1", "--seeds", "1")
VERSION_1 = Path(__file__).parent / "plan-version1.json"
NAME = "<script>=1+1"


@pytest.fixture
def command(request):
    return request.getfixturevalue("schedsim")


def test_plan_sizes_nodes_like_a_file_and_prints_json_alone(command):
    arguments = ("work.yaml", "--like", "node.yaml", "--require", "latency.p99<=60", "--json")
    status, out, _ = command("plan", *arguments, *QUICK, work_yaml=web(9), node_yaml=node("model"))
    assert (status, json.loads(out)["nodes"]) == (0, 3)


def test_plan_exits_1_without_a_plan_and_2_on_bad_input(command):
    scenario = {"pools": {"p": SMALL}} | web(1, cpu=5)
    status, out, _ = command("plan", "s.yaml", *QUICK, "-o", "out", s_yaml=scenario)
    assert status == 1 and out.startswith("No plan") and "Insufficient cpu" in out
    assert "No plan" in Path("out/report.html").read_text(encoding="utf-8")
    status, out, error = command("plan", "s.yaml", "--pool", "q")
    assert (status, out) == (2, "") and error.startswith("error: there is no pool q")


@pytest.mark.parametrize(
    "words",
    [
        "p.yaml q.yaml --into a.yaml b.yaml",
        "p.yaml q.yaml --into a.yaml --into b.yaml",
        "p.yaml q.yaml --into=a.yaml b.yaml",
    ],
)
def test_fit_takes_several_workloads_and_several_paths(command, words):
    files = {"p_yaml": pod("p", 4), "q_yaml": pod("q", 4), "a_yaml": node("a"), "b_yaml": node("b")}
    status, out, _ = command("fit", *words.split(), "--json", **files)
    assert (status, json.loads(out)["nodes"], len(json.loads(out)["pods"])) == (0, 2, 2)


def test_fit_exits_1_if_it_does_not(command):
    status, out, _ = command(
        "fit", "p.yaml", "--into", "a.yaml", p_yaml=pod("p", 5), a_yaml=node("a")
    )
    assert status == 1 and out.startswith("Does not fit") and "Insufficient cpu" in out


def example():
    pools = {"pools": {"p": ZONED | {"price": "1/h"}}}
    return plan(pools, web(16), require="latency.max <= 1m", lose_zone=True)


def test_a_saved_plan_keeps_all_that_format_1_has(tmp_path):
    def within(old, new):
        if isinstance(old, dict):
            return all(key in new and within(value, new[key]) for key, value in old.items())
        return within(old[0], new[0]) if old and isinstance(old, list) else type(old) is type(new)

    (tmp_path / "plan.json").write_bytes(VERSION_1.read_bytes())
    found = example()
    found.save(tmp_path)
    saved = json.loads((tmp_path / "plan.json").read_text())
    assert saved == found.summary() and saved["format"] == 1
    assert within(json.loads(VERSION_1.read_text()), saved)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Plan: 6 p nodes, for 6.00 USD an hour" in page and page.count("<img") >= 8


def test_saving_leaves_other_files_alone(tmp_path):
    (tmp_path / "plan.json").write_text("{}")
    with pytest.raises(sim.InputError, match="choose another folder"):
        example().save(tmp_path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("plan.json", "{}")]


def test_names_stay_text():
    pages = [
        plan({"pools": {"p": SMALL}}, pod(NAME, cpu=9))._repr_html_(),
        sim.fit(pod(NAME), into=node("n"))._repr_html_(),
    ]
    assert all("&lt;script&gt;=1+1" in page and "<script" not in page for page in pages)


def test_the_plot_has_cost_and_the_bound():
    axes = example().plot().axes
    assert axes[0].get_ylabel() == "latency.max" and "in USD an hour" in axes[-1].get_xlabel()
    assert any(list(line.get_ydata()) == [60, 60] for line in axes[0].lines)
