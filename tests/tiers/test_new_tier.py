"""The manual's example of a new tier works, with no edit but those that the manual names."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sim
from tests.paths import DOCS, ROOT

pytestmark = pytest.mark.slow

RUN = """
import sys
import sim
rule = {"apiVersion": "example.io/v1", "kind": "PodLifetime", "metadata": {"name": "short"},
        "spec": {"seconds": 100}}
scenario = {"pools": {"all": {"nodes": 1, "allocatable": {"cpu": 4}}},
            "workloads": {"web": {"replicas": 2, "requests": {"cpu": 1}}}}
sim.run(scenario, rule, until=250, require="expired <= 3").save("out")
result = sim.load("out")
print(result.metric("expired"), all(result.check()), "4 pods expired" in repr(result))
print(sim.load(sys.argv[1]).metric("expired"))
"""


def test_a_tier_is_its_folder_and_two_lines_in_the_registry(tmp_path):
    tiers = shutil.copytree(Path(sim.__file__).parent, tmp_path / "sim") / "tiers"
    (code,) = re.findall(r"```py\n(.*?)```", (DOCS / "adding-a-tier.md").read_text(), re.S)
    (tiers / "lifetime").mkdir()
    (tiers / "lifetime" / "__init__.py").touch()
    (tiers / "lifetime" / "tier.py").write_text(code)
    registry = (tiers / "registry.py").read_text().replace("    Dra,", "    Lifetime, Dra,")
    imported = "from sim.tiers.lifetime.tier import Lifetime\nfrom sim.tiers.base"
    (tiers / "registry.py").write_text(registry.replace("from sim.tiers.base", imported))

    command = [sys.executable, "-c", RUN, ROOT / "tests" / "results" / "version1"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert printed.split() == ["4", "False", "True", "0"]
