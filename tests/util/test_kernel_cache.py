"""The disk cache of compiled kernels: when it is stale, and where it cannot be written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sim

pytestmark = pytest.mark.slow

RUN = """
import sim
pools = {"p": {"nodes": 2, "allocatable": {"cpu": 1}}}
result = sim.run({"pools": pools, "workloads": {"w": {"replicas": 2, "requests": {"cpu": 1}}}})
print(sim.__file__, result.pods["node"].nunique())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="the cache folder is not found through HOME")
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_a_read_only_install_runs(tmp_path, home_is_writable):
    package, home = tmp_path / "sim", tmp_path / "home"
    shutil.copytree(Path(sim.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # A file in a folder's place stops even the superuser.
    for init in list(package.rglob("__init__.py")):
        init.with_name("__pycache__").touch()
    (home.mkdir if home_is_writable else home.touch)()
    kept = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    printed = subprocess.check_output(
        [sys.executable, "-c", RUN], cwd=tmp_path, env=kept | {"HOME": str(home)}, text=True
    )
    assert printed.split() == [str(package / "__init__.py"), "2"]
    assert any(tmp_path.rglob("*.nbi")) == home_is_writable


# The default score prefers the emptier node. Only the fused kernel takes part in this choice.
CHOOSE = """
import sim
from numba.core import event
from sim.scheduler.fastpath.choosing import FUSING
FUSING.uses_left = 0
cores = {"big": 8, "small": 2}
pools = {name: {"nodes": 1, "allocatable": {"cpu": cpu}} for name, cpu in cores.items()}
with event.install_recorder("numba:compile") as compiled:
    result = sim.run({"pools": pools, "workloads": {"w": {"replicas": 1, "requests": {"cpu": 1}}}})
print(result.pods["node"][0].split("-")[0], "compiled" if compiled.buffer else "cached")
"""


def test_a_change_to_an_inlined_kernel_or_constant_reaches_runs(tmp_path):
    package = tmp_path / "sim"
    shutil.copytree(Path(sim.__file__).parent, package, ignore=lambda *_: ["__pycache__"])

    def choose(hash_seed):
        env = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", CHOOSE]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    def edit(pattern, replacement):
        (path,) = [p for p in package.rglob("*.py") if re.search(pattern, p.read_text())]
        path.write_text(re.sub(pattern, replacement, path.read_text()))

    assert choose("1") == ["big", "compiled"]
    assert choose("2") == ["big", "cached"]
    edit(r"(?s)(\ndef percent_of\(.*?\n    return )([^\n]*)", r"\1-(\2)")
    assert choose("3") == ["small", "compiled"]
    edit(r"\nMAX_SCORE = 100", r"\nMAX_SCORE = -100")
    assert choose("4") == ["big", "compiled"]


SMALL = """
import sys
import sim
from sim.scheduler.fastpath.scan import best_of_sample
jobs = {"arrivals": {"rate": "60/h", "count": int(sys.argv[1])}, "runTime": "5m"}
pools = {"all": {"nodes": 9, "allocatable": {"cpu": 4}}}
result = sim.run({"pools": pools, "workloads": {"jobs": jobs | {"requests": {"cpu": [1, 2]}}}})
print(bool(best_of_sample.overloads), *result.pods["node"][:50])
"""


def test_the_fused_kernel_is_compiled_for_a_large_run_and_then_serves_small_ones(tmp_path):
    def run(pods):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", SMALL, str(pods)]
        return subprocess.check_output(command, env=env, text=True).split()

    first, large, again = run(50), run(2100), run(50)
    assert [first[0], large[0], again[0]] == ["False", "True", "True"]
    assert first[1:] == again[1:]
