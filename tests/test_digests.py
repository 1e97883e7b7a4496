"""No result of a bundled scenario changes unnoticed."""

import json

import pytest

from tests.digests import SCENARIOS, STORED, digests_of


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_bundled_scenario_gives_its_stored_result(name):
    assert digests_of(name) == json.loads(STORED.read_text())[name]
