"""No error or report repeats a pod's environment values or a Secret."""

import copy
import json

import pytest

import sim
from tests.controllers.support import dump_file, dumped
from tests.manifests import node, pod, workload

PRIVATE = "hunter2"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
SECRET["stringData"] = {"password": PRIVATE}


def private(manifest):
    spec = manifest["spec"].get("template", manifest)["spec"]
    spec["containers"][0] |= {"env": [{"name": "KEY", "value": PRIVATE}], "args": [PRIVATE]}
    return manifest


def spoiled(value):
    """Copies with one list or mapping wrapped in the wrong sort of value."""
    if isinstance(value, dict | list):
        yield [value] if isinstance(value, dict) else {"item": value}
        for key in value if isinstance(value, dict) else range(len(value)):
            for inner in spoiled(value[key]):
                changed = copy.copy(value)
                changed[key] = inner
                yield changed


def test_a_saved_result_holds_no_private_value(tmp_path):
    objects = [private(pod("p", cpu=99)), SECRET, node("n")]
    objects += [dumped(private(workload("StatefulSet")), observedGeneration=1)]
    result = sim.run(dump_file(tmp_path, *objects), private(workload("Job", "job")))
    result.save(tmp_path / "out")
    texts = [(tmp_path / "out" / name).read_text() for name in ("report.html", "summary.json")]
    assert "Secret" in texts[1]
    assert PRIVATE not in "".join([*texts, str(result), result.pods.to_csv()])


@pytest.mark.parametrize("manifest", [private(pod("p")), private(workload("Deployment")), SECRET])
def test_no_error_about_a_malformed_object_does(manifest):
    errors = 0
    for each in spoiled(manifest):
        try:
            text = json.dumps(sim.run(node("n"), each).summary())
        except sim.InputError as error:
            text, errors = str(error), errors + 1
        assert PRIVATE not in text
    assert errors or manifest is SECRET
