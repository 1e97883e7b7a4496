import json

import sim
from tests.manifests import node

HISTORY = "Job,Submitted,Minutes,Cores,mem_gib\n1,2026-03-02 09:00:00,30,4,8\n"


def test_the_mapping_of_a_table_alone_is_guessed(schedsim, tmp_path):
    (tmp_path / "history.csv").write_text(HISTORY)
    assert schedsim("inspect", "history.csv", "--write-scenario", "s.yaml")[0] == 0
    resources = json.loads(schedsim("inspect", "s.yaml", "--json")[1])["resources"]
    assert [resources[name]["peak_demand"] for name in ("cpu", "memory")] == [4, 8]
    assert 'duration: "Minutes min"' in (tmp_path / "s.yaml").read_text()


def test_pools_that_different_labels_name_are_kept(schedsim, tmp_path):
    labels = [{"eks.amazonaws.com/nodegroup": "system"}, {"karpenter.sh/nodepool": "ci"}, {}]
    nodes = [node(f"n{number}", labels=each) for number, each in enumerate(labels)]
    (tmp_path / "dump.json").write_text(json.dumps(nodes))
    schedsim("inspect", "dump.json", "--write-scenario", "s.yaml")
    assert set(sim.run("s.yaml").summary()["pools"]) == {"system", "ci", "default"}
