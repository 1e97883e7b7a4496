"""Runs where compiled kernels cannot be kept in the usual places."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sim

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
