"""What `-o` wrote is not taken for input."""

import pytest

from tests.cli.test_commands import schedsim  # noqa: F401

pytestmark = pytest.mark.slow

SCENARIO = {
    "kind": "Scenario",
    "pools": {"p": {"nodes": 1, "allocatable": {"cpu": 4}}},
    "workloads": {"web": {"replicas": 1, "requests": {"cpu": 1}}},
    "variants": {"a": {}, "b": {"load": 2}},
}
QUICK = ("--workers", "1", "--seeds", "1")


@pytest.fixture
def command(request):
    return request.getfixturevalue("schedsim")


@pytest.mark.parametrize(
    ("saver", "opener"),
    [
        (("run",), "sim.load('out')"),
        (("compare", *QUICK), "sim.load('out')"),
        (("plan", *QUICK), "plan.json"),
    ],
)
def test_a_saved_result_is_refused_with_what_opens_it(command, saver, opener):
    assert command(*saver, "in.yaml", "-o", "out", in_yaml=SCENARIO)[0] == 0
    status, _, error = command("run", "out")
    assert status == 2
    assert "out: holds a saved result, not input: open out/report.html" in error
    assert opener in error


@pytest.mark.parametrize("output", ["out", "."])
def test_a_folder_of_input_runs_the_same_with_a_result_in_it(command, output):
    first = command("run", ".", "--json", "-o", output)
    assert first[0] == 0
    assert command("run", ".", "--json", "-o", output) == first


def test_a_users_file_with_the_name_of_an_index_is_input(command):
    node = '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "c"}}'
    assert "on 3 nodes" in command("run", ".", result_json=node)[1]
