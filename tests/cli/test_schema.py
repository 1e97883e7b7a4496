import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.paths import SCENARIOS, TESTS

pytestmark = pytest.mark.slow

SCENARIO_FILES = [
    path
    for path in (*SCENARIOS.glob("*.yaml"), *TESTS.glob("inputs/version1/*.yaml"))
    if "\nkind: Scenario" in path.read_text()
]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(
        subprocess.check_output([Path(sys.executable).with_name("schedsim"), "schema"])
    )
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("path", sorted(SCENARIO_FILES), ids=lambda path: path.name)
def test_a_scenario_that_runs_is_valid(validator, path):
    validator.validate(next(yaml.safe_load_all(path.read_text())))


@pytest.mark.parametrize(
    "text",
    [
        "pols: {}",
        "pools: {a: {node: 1}}",
        "pools: {a: {nodes: many}}",
        "workloads: {w: {arrivals: {rat: 1/h}}}",
        "workloads: {w: {requests: {cpu: {medain: 1}}}}",
        "events: [{at: 1h, drain: {order: smallest}}]",
        "variants: {a: {settings: {tieBreak: first}}}",
    ],
)
def test_a_mistake_is_invalid(validator, text):
    assert not validator.is_valid(yaml.safe_load(text))
