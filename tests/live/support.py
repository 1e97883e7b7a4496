"""Running the commands against a server on loopback."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import yaml

from tests.paths import DOCS, ROOT

COMMAND = [sys.executable, "-c", "from sim.cli.main import main; main()"]


def until(check, what, patience=180):
    """Wait for something true, and return it."""
    give_up = time.monotonic() + patience
    while not (found := check()):
        assert time.monotonic() < give_up, f"waited in vain for {what}"
        time.sleep(0.01)
    return found


def write_kubeconfig(path, server, user, authority=None):
    """`user` is a token, or else the fields of a kubeconfig's user."""
    assert server.split("//")[1].startswith("127.0.0.1:")
    cluster = {"server": server} | ({"certificate-authority": str(authority)} if authority else {})
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": user} if isinstance(user, str) else user}],
    }
    path.write_text(json.dumps(config))
    return path


def manual_role():
    manual = (DOCS / "recording.md").read_text()
    return yaml.safe_load(re.search(r"```yaml\n(apiVersion: rbac.*?)```", manual, re.S)[1])


def schedsim(*words):
    command = [*COMMAND, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, cwd=ROOT)


@contextmanager
def recorder(kubeconfig, path):
    """Start `schedsim record`, and yield its process once it has written the cluster's state."""
    command = [*COMMAND, "record", "--kubeconfig", str(kubeconfig), "-o", str(path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            until(lambda: path.exists() or process.poll() is not None, "the recording")
            assert process.poll() is None, process.stderr.read()
            yield process
        finally:
            process.kill()


def lines_of(path):
    """Parse the complete lines of a recording that may still be growing."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]


def events_of(path, kind):
    objects = ((line["type"], line["object"]) for line in lines_of(path))
    return [(verb, each["metadata"]["name"]) for verb, each in objects if each["kind"] == kind]
