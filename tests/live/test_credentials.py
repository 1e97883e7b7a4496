"""Recorders on a real API server whose tokens and certificate authority are replaced."""

import base64
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing

import pytest

import sim
from tests.live.control_plane import MISSING, ControlPlane
from tests.live.support import COMMAND, events_of, until, write_kubeconfig
from tests.manifests import node, pod
from tests.paths import ROOT

pytest.importorskip("kubernetes")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(MISSING), reason=f"not on PATH: {', '.join(MISSING)}"),
]

ROTATED = ("token-file", "certificate", "in-pod")
# This runs the command with the files of the pod's service account in a folder of the test's.
IN_POD = """
import sys
from kubernetes.config import incluster_config as pod
pod.SERVICE_TOKEN_FILENAME, pod.SERVICE_CERT_FILENAME = sys.argv.pop(1), sys.argv.pop(1)
from sim.cli.main import main
main()
"""


def write_credentials(plane, folder):
    (folder / "token").write_text(f"{plane.admin_token}\n")
    files = {"client-certificate-data": "client.crt", "client-key-data": "client.key"}
    embedded = {k: base64.b64encode((folder / v).read_bytes()).decode() for k, v in files.items()}
    for name, user in (("token-file", {"tokenFile": "token"}), ("certificate", embedded)):
        write_kubeconfig(folder / name, plane.url, user, plane.certificate)


def start_recorder(plane, folder, name):
    host, port = plane.url.removeprefix("https://").split(":")
    env = {key: value for key, value in os.environ.items() if key != "KUBECONFIG"}
    env |= {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
    env |= {"HOME": str(folder), "TMPDIR": str(folder / "tmp")}
    words = ["record", "-o", folder / f"{name}.jsonl"]
    if name == "in-pod":
        command = [sys.executable, "-c", IN_POD, folder / "token", plane.certificate, *words]
    else:
        command = [*COMMAND, *words, "--kubeconfig", folder / name]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT, env=env)


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    """Record across a rotation, with one recorder whose token is not renewed, and hang up."""
    folder, seen = tmp_path_factory.mktemp("rotation"), {}
    (folder / "tmp").mkdir()

    def wait_for(pod_name, names):
        plane.create(pod(pod_name))
        for path in (folder / f"{name}.jsonl" for name in names):
            until(lambda p=path: ("ADDED", pod_name) in events_of(p, "Pod"), f"{path.name}")

    with closing(ControlPlane(folder)) as plane, ExitStack() as stack:
        plane.start(scheduling=False)
        plane.create(node("a"))
        write_credentials(plane, folder)
        write_kubeconfig(folder / "stale", plane.url, plane.admin_token, plane.certificate)
        running, began = {}, time.monotonic()
        for name in (*ROTATED, "stale"):
            running[name] = process = stack.enter_context(start_recorder(plane, folder, name))
            stack.callback(process.kill)
        for name, process in running.items():
            assert process.stderr.readline().startswith("Recording"), name
        wait_for("before", running)
        seen["keys"] = list((folder / "tmp").iterdir())
        seen["longest"] = time.monotonic() - began + 1
        plane.rotate_credentials()
        write_credentials(plane, folder)
        wait_for("after", ROTATED)
        time.sleep(3)  # This makes the whole recordings clearly longer than the lost one.
        for name, process in running.items():
            process.send_signal(signal.SIGHUP)
            seen[name] = process.wait(60), process.stderr.read()
    return folder, seen


@pytest.mark.parametrize("name", ROTATED)
def test_a_recording_goes_on_with_new_credentials(outcome, name):
    folder, seen = outcome
    assert seen[name][0] == 0, seen[name][1]
    assert list(sim.run(folder / f"{name}.jsonl").pods.name) == ["before", "after"]


def test_no_key_is_on_disk_while_recording_or_after_a_hangup(outcome):
    folder, seen = outcome
    assert seen["keys"] == list((folder / "tmp").iterdir()) == []


def test_a_recording_that_lost_its_watches_fails_and_has_its_true_length(outcome):
    folder, seen = outcome
    status, errors = seen["stale"]
    assert status == 3
    assert "error: the watch of pods was lost after" in errors
    assert "401 Unauthorized" in errors
    summary = sim.run(folder / "stale.jsonl").summary()
    whole = sim.run(folder / "in-pod.jsonl").summary()
    assert summary["window"]["end"] < min(seen["longest"], whole["window"]["end"] - 3)
    assert "so the recording ends there" in json.dumps(summary["warnings"])
