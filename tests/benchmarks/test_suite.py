"""The command of benchmarks/suite.py."""

import subprocess
import sys

import pytest

from tests.paths import BENCHMARKS

pytestmark = pytest.mark.slow


def suite(*arguments):
    command = [sys.executable, BENCHMARKS / "suite.py", "short", "--scale", "0.001", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_another_install_is_timed_on_the_same_input(tmp_path):
    other, log = tmp_path / "other", tmp_path / "log"
    other.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\n')
    other.chmod(0o755)
    done = suite("--against", other, "--rounds", "2", "--keep", tmp_path / "kept")
    header, _, row = (line.strip("| ").split(" | ") for line in done.stdout.splitlines())
    cells = dict(zip(header, row, strict=True))
    assert cells["count"] == "100" and float(cells["ratio"]) > 1
    assert log.read_text().splitlines()[1:] == [f"run {tmp_path / 'kept/short'}"] * 2


def test_a_missing_program_is_refused(tmp_path):
    done = suite("--against", tmp_path / "absent")
    assert done.returncode == 2 and "is not a program" in done.stderr
