"""`snapshot` and `record`, against a mock API server."""

import json
import signal
import threading
import time
from pathlib import Path

import pytest

import sim
from sim.inputs.documents.patches import merged
from tests.live.mock_server import MockServer
from tests.live.support import events_of, lines_of, recorder, schedsim, until, write_kubeconfig
from tests.manifests import node, pod
from tests.recordings import bound, claim, devices, owned, owner

pytestmark = pytest.mark.slow

pytest.importorskip("kubernetes")


@pytest.fixture
def server(tmp_path):
    with MockServer() as mock:
        mock.handle_error = lambda *_: None  # clients hang up
        mock.kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", mock.url, "token")
        mock.put(node("a"))
        threading.Thread(target=mock.serve_forever, args=[0.02], daemon=True).start()
        yield mock
        mock.drop_watches()
        mock.shutdown()


def snapshot(server, path):
    return schedsim("snapshot", "--kubeconfig", server.kubeconfig, "-o", path)


def test_a_snapshot_pages_through_lists_and_warns_of_forbidden_kinds(server, tmp_path):
    names = [f"p{number}" for number in range(8)]
    for name in names:
        server.put(bound(pod(name, "250m"), "a"))
    server.refused.add(("list", "cronjobs"))
    server.expire_a_page = True
    done = snapshot(server, tmp_path / "now.json")
    assert done.returncode == 0
    assert "warning: cronjobs.batch are left out: 403 Forbidden" in done.stderr
    items = json.loads((tmp_path / "now.json").read_text())["items"]
    assert [each["metadata"]["name"] for each in items if each["kind"] == "Pod"] == names
    assert sim.run(tmp_path / "now.json").summary()["utilization"]["cpu"]["final"] == 0.5
    assert not any("secrets" in path or "status" in path for path, _ in server.requests)


def test_nothing_private_is_kept_of_any_kind(server, tmp_path):
    private = {
        "command": ["hunter2"],
        "args": ["hunter2"],
        "env": [{"name": "KEY", "value": "hunter2"}],
        "livenessProbe": {"exec": {"command": ["hunter2"]}},
        "readinessProbe": {"exec": {"command": ["hunter2"]}, "initialDelaySeconds": 5},
        "futureField": "hunter2",
    }
    notes = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "note": "hunter2"}
    meta = {"metadata": {"annotations": notes, "managedFields": [{"manager": "hunter2"}]}}
    volumes = [{"name": "v", "flexVolume": {"options": {"key": "hunter2"}}}]
    secret = merged(pod("p", 2, labels={"app": "p"}, volumes=volumes), meta)
    secret["spec"]["containers"][0] |= private
    secret["spec"]["ephemeralContainers"] = [private]
    template = {"metadata": meta["metadata"], "spec": secret["spec"]}
    jobs = {"schedule": "@daily", "jobTemplate": meta | {"spec": {"template": template}}}
    head = {"template": template, "rayStartParams": {"redis-password": "hunter2"}}
    ray = {"entrypoint": "hunter2", "rayClusterSpec": {"headGroupSpec": head}}
    for each in (
        secret | {"status": {"message": "hunter2", "containerStatuses": [{"name": "hunter2"}]}},
        merged(owner("Deployment", "d", secret), {"spec": {"template": template}}),
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "c"}, "spec": jobs},
        {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "r"}, "spec": ray},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"k": "hunter2"}},
    ):
        server.put(merged(each, meta))
    assert snapshot(server, tmp_path / "now.json").returncode == 0
    with recorder(server.kubeconfig, tmp_path / "r.jsonl"):
        server.put(secret)
        until(lambda: ("MODIFIED", "p") in events_of(tmp_path / "r.jsonl", "Pod"), "the change")
    for name, templates in (("now.json", 4), ("r.jsonl", 5)):
        text = (tmp_path / name).read_text()
        assert "hunter2" not in text
        assert text.count('"requests":{"cpu":2}') == templates


def test_a_snapshot_keeps_what_tells_revisions_apart_and_older_spellings(server, tmp_path):
    def revised(each, number):
        annotations = {"deployment.kubernetes.io/revision": str(number)}
        return merged(each, {"metadata": {"annotations": annotations}})

    web = pod("web", labels={"app": "web"})
    deployment = revised(owner("Deployment", "web", web, replicas=1), 2)
    server.put(deployment)
    for number, replicas in ((1, 0), (2, 1)):
        version = owner("ReplicaSet", f"web-{number}", web, replicas=replicas)
        server.put(revised(owned(version, deployment), number))
    server.put(bound(owned(web, version), "a"))
    request = {"name": "gpu", "deviceClassName": "gpu", "count": 2}
    server.put(merged(claim("c"), {"spec": {"devices": {"requests": [request]}}}))
    device = {"name": "gpu-0", "basic": {"attributes": {"model": {"string": "T4"}}}}
    server.put(merged(devices("a", 1), {"spec": {"devices": [device]}}))
    snapshot(server, tmp_path / "now.json")
    assert sim.run(tmp_path / "now.json").summary()["pods"]["submitted"] == 1
    items = {
        each["kind"]: each for each in json.loads((tmp_path / "now.json").read_text())["items"]
    }
    assert items["ResourceClaim"]["spec"]["devices"]["requests"] == [request]
    assert items["ResourceSlice"]["spec"]["devices"] == [device]


@pytest.mark.parametrize("as_status", [False, True])
def test_no_event_is_lost_or_doubled(server, tmp_path, as_status):
    path, server.gone_as_status = tmp_path / "r.jsonl", as_status
    for name in ("same", "changed", "gone", "again"):
        server.put(pod(name))

    def seen(name):
        until(lambda: ("ADDED", name) in events_of(path, "Pod"), name)

    with recorder(server.kubeconfig, path) as process:
        server.put(pod("before"))
        seen("before")
        with server.changed:
            server.drop_watches()
            server.put(pod("between"))
        seen("between")
        assert server.watches("pods")[-1]["resourceVersion"] == str(server.version - 1)
        with server.changed:
            server.drop_watches()
            server.put(bound(pod("changed"), "a"))
            server.put(pod("gone"), "DELETED")
            server.put(pod("again"), "DELETED")
            server.put(pod("again"))
            server.put(pod("new"))
            server.forgotten = server.version
        seen("new")
        server.put(pod("after"))
        seen("after")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert events_of(path, "Pod")[4:] == [
        ("ADDED", "before"),
        ("ADDED", "between"),
        ("DELETED", "again"),
        ("DELETED", "gone"),
        ("MODIFIED", "changed"),
        ("ADDED", "again"),
        ("ADDED", "new"),
        ("ADDED", "after"),
    ]
    assert events_of(path, "Node") == [("ADDED", "a")]
    assert all(line.keys() == {"time", "type", "object"} for line in lines_of(path))
    summary = sim.run(path).summary()
    assert summary["pods"]["submitted"] == 9
    assert any("while the watch was broken" in text for text in summary["warnings"])


def test_heartbeats_are_not_recorded(server, tmp_path):
    path = tmp_path / "r.jsonl"
    with recorder(server.kubeconfig, path):
        beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}
        server.put(merged(node("a"), {"status": {"conditions": [beat]}}))
        server.put(node("a", unschedulable=True))
        server.put(node("b"))
        until(lambda: ("ADDED", "b") in events_of(path, "Node"), "b")
    assert events_of(path, "Node") == [("ADDED", "a"), ("MODIFIED", "a"), ("ADDED", "b")]


def test_a_recording_that_outgrows_the_reader_says_so(server, tmp_path, monkeypatch):
    from sim.live import api, recorder

    def say(text):
        said.append(text)
        if text.startswith("Recording"):
            server.put(pod("p"))
            until(lambda: len(said) == 2, "the warning")

    said = []
    monkeypatch.setattr(recorder, "MAX_FILE_BYTES", 100)
    recorder.record(api.Api(str(server.kubeconfig), None), str(tmp_path / "r.jsonl"), 0, say)
    assert "larger than schedsim reads; `head -c 100`" in said[1]


def test_a_recording_opens_after_a_kill_and_keeps_its_warnings(server, tmp_path):
    path = tmp_path / "r.jsonl"
    server.refused |= {("list", "cronjobs"), ("watch", "nodes")}
    server.release = "v1.36.1-gke.100"
    with recorder(server.kubeconfig, path):
        server.put(pod("p"))
        until(lambda: events_of(path, "Pod") and "cannot be watched" in path.read_text(), "both")
    summary = sim.run(path).summary()
    assert summary["pods"]["placed"] == 1
    assert [text.partition("while recording: ")[2] for text in summary["warnings"]] == [
        "cronjobs.batch are left out: 403 Forbidden",
        "the control plane runs Kubernetes 1.36, which the nodes do not show: "
        "simulate with --kubernetes 1.36",
        "nodes cannot be watched: 403 Forbidden",
    ]


def test_a_recording_ends_in_time_and_spares_an_earlier_one(server, tmp_path):
    path = tmp_path / "r.jsonl"
    path.write_text("earlier")
    done = schedsim("record", "--kubeconfig", server.kubeconfig, "-o", path, "--duration", "300ms")
    assert done.returncode == 0
    assert sim.run(path).summary()["window"]["end"] >= 0.3
    assert (tmp_path / "r.jsonl.1").read_text() == "earlier"


@pytest.mark.parametrize(
    ("token", "words", "message"),
    [
        ("stale", [], "401 Unauthorized"),
        ("token", ["--context", "other"], "name other"),
        ("token", ["--duration", "soon"], "--duration: 'soon' is not a duration"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(server, tmp_path, token, words, message):
    kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", server.url, token)
    (tmp_path / "r.jsonl").write_text("earlier")
    done = schedsim("record", "--kubeconfig", kubeconfig, "-o", tmp_path / "r.jsonl", *words)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr
    assert sorted(each.name for each in tmp_path.iterdir()) == ["kubeconfig", "r.jsonl"]
    assert (tmp_path / "r.jsonl").read_text() == "earlier"


@pytest.fixture
def client(server):
    from sim.live.api import Api

    return Api(str(server.kubeconfig), None)


def test_retry_after_is_waited_out(server, client):
    server.busy_until = time.monotonic() + 1.5
    assert client.release() == "1.34"
    assert len(server.requests) == 2


def test_a_watch_waits_out_retry_after(server, client, tmp_path):
    from sim.live.recorder import record

    def say(_):
        until(lambda: server.watches("pods"), "the watch")
        server.busy_until = time.monotonic() + 1.5
        server.drop_watches()
        server.put(pod("p"))
        until(lambda: events_of(tmp_path / "r.jsonl", "Pod"), "the pod")

    record(client, str(tmp_path / "r.jsonl"), 0, say)
    assert len(server.watches("pods")) == 3


def test_no_open_file_is_renamed(client, tmp_path, monkeypatch):
    from sim.live.recorder import record
    from sim.live.snapshot import snapshot

    def replace(source, target):
        still_open.append(not all(stream.closed for stream in streams))
        return real_replace(source, target)

    def opened(path, *arguments, **keywords):
        streams.append(real_open(path, *arguments, **keywords))
        return streams[-1]

    streams, still_open, real_replace, real_open = [], [], Path.replace, Path.open
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(Path, "open", opened)
    snapshot(client, str(tmp_path / "now.json"), print)
    record(client, str(tmp_path / "r.jsonl"), 0, print)
    assert (len(streams), still_open) == (3, [False, False])


def test_a_recorder_that_stays_refused_gives_up(server, client, tmp_path, monkeypatch):
    from sim.live import following, recorder

    def say(text):
        if text.startswith("Recording"):
            until(lambda: server.watches("pods"), "the watch")
            server.put(pod("p"))
            until(lambda: events_of(path, "Pod"), "the pod")
            server.refused.add(("watch", "pods"))
            server.drop_watches()
            until(lambda: len(server.watches("pods")) > 1, "the refusal")
            server.put(node("later"))

    path = tmp_path / "r.jsonl"
    monkeypatch.setattr(following, "_LONGEST_REFUSAL", 1)
    assert "403 Forbidden" in recorder.record(client, str(path), None, say).loss
    assert ("ADDED", "later") in events_of(path, "Node")
    assert sim.run(path).summary()["nodes"] == 1


def test_new_credentials_never_lead_to_another_cluster(server, tmp_path):
    from sim.live.credentials import Credentials

    credentials = Credentials(str(server.kubeconfig), None)
    with MockServer() as other:
        write_kubeconfig(server.kubeconfig, other.url, "other")
        assert not credentials.renew(credentials.client)


def config_map(name, texts):
    meta = {"name": name, "namespace": "system", "annotations": {"note": "hunter2"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": texts}


VOLCANO = """
actions: enqueue, allocate
tiers:
- plugins:
  - name: predicates
  - name: binpack
    arguments: {binpack.weight: "10", binpack.resources: "nvidia.com/gpu, example.com/fpga"}
  - name: extender
    arguments: {extender.urlPrefix: "http://me:hunter2@localhost"}
metrics: {elasticsearch.password: 20202, address: hunter2}
"""
KUEUE = """
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations: {frameworks: [batch/job, pod]}
manageJobsWithoutQueueName: true
webhook: {certDir: hunter2}
"""


@pytest.mark.parametrize(
    ("name", "key", "text", "scheduler", "nodes_used"),
    [
        ("my-scheduler-configmap", "volcano-scheduler.conf", VOLCANO, "volcano", 1),
        ("kueue-manager-config", "controller_manager_config.yaml", KUEUE, "default-scheduler", 0),
    ],
    ids=["volcano", "kueue"],
)
def test_tiers_configurations_are_taken_and_replayed(
    server, tmp_path, name, key, text, scheduler, nodes_used
):
    server.put(node("b"))
    server.put(config_map(name, {key: text, "other": "hunter2"}))
    server.put(config_map("hunter2", {"key": "hunter2"}))
    pods = [pod(each, schedulerName=scheduler) for each in "pq"]
    assert snapshot(server, tmp_path / "now.json").returncode == 0
    with recorder(server.kubeconfig, tmp_path / "r.jsonl"):
        pass
    options = {"until": "1m", "settings": {"skipPlugins": ["extender"]}}
    whole = sim.run([*server.objects.values(), *pods], **options)
    for path in (tmp_path / "now.json", tmp_path / "r.jsonl"):
        assert "hunter2" not in path.read_text()
        assert ":20202" not in path.read_text()
        result = sim.run(path, pods, **options)
        assert result.pods.node.nunique() == whole.pods.node.nunique() == nodes_used
        assert len(result.summary()["warnings"]) == len(whole.summary()["warnings"])


def test_a_forbidden_configuration_gets_a_warning_if_its_tier_is_installed(server, tmp_path):
    server.refused.add(("list", "configmaps"))
    errors = snapshot(server, tmp_path / "now.json").stderr
    assert "Kueue's configuration is left out" in errors
    assert "Volcano" not in errors
