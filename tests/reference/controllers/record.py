"""Play random cases to the real kube-controller-manager and kubectl, and keep what they do.

    python -m tests.reference.controllers.record FIRST_SEED COUNT cases.jsonl.gz

All cases run at once, each in a namespace and on nodes of its own. This program stands in for the
scheduler and the kubelets. Each case is played twice, and is kept only if both plays agree, since
the outcome of a race is no reference. Where two workloads want the same room, the two plays let a
different one go first.
"""

import copy
import gzip
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

from tests.live.control_plane import ControlPlane
from tests.manifests import RUN_TIME, node
from tests.reference.controllers.cases import STEP_SECONDS, STEPS, describe, make_case, tally

CONTROLLERS = "deployment replicaset statefulset daemonset job disruption resourcequota"
_POD_MAKERS = ("apps/v1/replicasets", "apps/v1/statefulsets", "batch/v1/jobs")
_PAUSE = 2  # The Job controller gathers the changes of one second before it acts.
_SILENCE = 7  # kubectl tries a refused eviction again after five seconds.


class Cluster:
    """A control plane's API, and a live copy of its pods."""

    def __init__(self, plane):
        self.plane, self.pods, self.last_change = plane, {}, time.monotonic()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def send(self, method, path, body=None):
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        response = self.plane.http.request(method, path, json=body, headers=headers)
        gone = response.status_code == 404 and "/pods/" in path
        assert response.is_success or gone, response.text
        return response.json()

    def wait_for_silence(self, seconds):
        start = time.monotonic()
        while (left := max(start, self.last_change) + seconds - time.monotonic()) > 0:
            time.sleep(left)
        assert self._watcher.is_alive(), "the watch of pods was lost"

    def _watch(self):
        path = "/api/v1/pods?watch=true&resourceVersion=0"
        stream = self.plane.http.stream("GET", path, timeout=None)
        with suppress(httpx.TransportError), stream as response:
            for event in map(json.loads, response.iter_lines()):
                pod, self.last_change = event["object"], time.monotonic()
                pods = self.pods.setdefault(pod["metadata"]["namespace"], {})
                pods[pod["metadata"]["uid"]] = pod
                if event["type"] == "DELETED":
                    del pods[pod["metadata"]["uid"]]


class Play:
    """One play of one case."""

    def __init__(self, cluster, case, backwards, processes):
        namespace, self._backwards = f"{case['id']}-{'ab'[backwards]}", backwards
        self._cluster, self._send, self._processes = cluster, cluster.send, processes
        self._case, self._namespace = case, namespace
        self._applied, self._cordoned = set(), set()
        self._first_seen, self._ready_step = {}, {}
        self.answers = []
        self._send("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        for name, room in case["nodes"].items():
            made = node(f"{namespace}.{name}", room, labels={"play": namespace})
            self._send("POST", "/api/v1/nodes", made)

    def act(self, step):
        action = self._case["steps"][step]
        for manifest in action.get("apply", ()):
            self._apply(copy.deepcopy(manifest))
        if names := action.get("drain"):
            self._cordoned.update(names)
            command = ["kubectl", f"--kubeconfig={self._cluster.plane.admin}", "drain", "--force"]
            command += ["--ignore-daemonsets", *(f"{self._namespace}.{name}" for name in names)]
            command.append(f"--cache-dir={Path(self._cluster.plane.admin).parent}/cache")
            drain = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            self._processes.enter_context(drain)
            self._processes.callback(drain.kill)

    def run_kubelets(self, step):
        """End the pods that have run their time or are terminating, and make the others ready."""
        for pod in sorted(filter(_node_of, self._pods()), key=_is_terminating, reverse=True):
            meta, path = pod["metadata"], self._path(pod)
            run_time = meta.get("annotations", {}).get(RUN_TIME)
            ready_for = (step - self._ready_step.get(meta["uid"], step)) * STEP_SECONDS
            if run_time:
                if ready_for >= int(run_time):
                    self._set_status(pod, "Succeeded")
                elif _is_terminating(pod):
                    self._set_status(pod, "Failed")
            if _is_terminating(pod):
                self._send("DELETE", f"{path}?gracePeriodSeconds=0")
            elif meta["uid"] not in self._ready_step:
                self._ready_step[meta["uid"]] = step
                self._set_status(pod, "Running")

    def bind(self):
        """Give waiting pods the first node with room, and return whether any got one."""
        pods, bound = self._pods(), False
        used = Counter(map(_node_of, pods))
        pods.sort(key=lambda pod: pod["metadata"]["name"])
        pods.sort(key=lambda pod: pod["metadata"]["labels"]["version"], reverse=self._backwards)
        for pod in pods:
            self._first_seen.setdefault(pod["metadata"]["uid"], len(self._first_seen))
        for pod in sorted(pods, key=lambda pod: self._first_seen[pod["metadata"]["uid"]]):
            if _node_of(pod) or _is_terminating(pod):
                continue
            names = _pinned_to(pod) or [n for n in self._case["nodes"] if n not in self._cordoned]
            if name := next((n for n in names if used[n] < self._case["nodes"][n]), None):
                used[name], bound = used[name] + 1, True
                binding = {"metadata": {"name": pod["metadata"]["name"]}}
                binding["target"] = {"name": f"{self._namespace}.{name}"}
                self._send("POST", f"{self._path(pod)}/binding", binding)
        return bound

    def retry_refusals(self):
        """Have the controllers sync now, and not when their backoff after a refusal is over."""
        if not any(path.endswith("/resourcequotas/compute") for path in self._applied):
            return
        change = {"metadata": {"annotations": {"retry": str(time.monotonic())}}}
        for maker in _POD_MAKERS:
            version, _, plural = maker.rpartition("/")
            path = f"/apis/{version}/namespaces/{self._namespace}/{plural}"
            for each in self._send("GET", path)["items"][:: -1 if self._backwards else 1]:
                self._send("PATCH", f"{path}/{each['metadata']['name']}", change)

    def job_backoff(self):
        """Return the most seconds for which a Job may now wait to replace its lost pods."""
        pods = [pod for pod in self._pods() if "job-name" in pod["metadata"]["labels"]]
        if not self._cordoned or not (lost := sum(map(_is_terminating, pods))):
            return 0
        return 10 * 2 ** (min(lost, 2) - 1)  # A drained node has at most two of a Job's pods.

    def observe(self):
        self.answers.append(tally(map(self._describe, self._pods())))

    def _describe(self, pod):
        meta, on_node = pod["metadata"], _node_of(pod)
        if _is_terminating(pod):
            state = "terminating"
        elif on_node:
            state = "ready" if meta["uid"] in self._ready_step else "starting"
        else:
            state = "pending"
        return describe(self._case["shows"], meta["name"], meta["labels"], on_node, state)

    def _pods(self):
        pods = list(self._cluster.pods.get(self._namespace, {}).values())
        return [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]

    def _apply(self, manifest):
        version, plural = manifest["apiVersion"], f"{manifest['kind'].lower()}s"
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        collection = f"{root}/namespaces/{self._namespace}/{plural}"
        if manifest["kind"] == "DaemonSet":
            manifest["spec"]["template"]["spec"]["nodeSelector"] = {"play": self._namespace}
        path = f"{collection}/{manifest['metadata']['name']}"
        if path in self._applied:
            self._send("PATCH", path, manifest)
        else:
            self._applied.add(path)
            self._send("POST", collection, manifest)

    def _set_status(self, pod, phase):
        ready = {"type": "Ready", "status": str(phase == "Running")}
        ready["lastTransitionTime"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        others = [each for each in pod["status"].get("conditions", ()) if each["type"] != "Ready"]
        status = {"phase": phase, "conditions": [*others, ready]}
        self._send("PATCH", f"{self._path(pod)}/status", {"status": status})

    def _path(self, pod):
        return f"/api/v1/namespaces/{self._namespace}/pods/{pod['metadata']['name']}"


def _node_of(pod):
    return pod["spec"].get("nodeName", "").partition(".")[2]


def _is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def _pinned_to(pod):
    """List the one node that a DaemonSet's pod is for, or none for any other pod."""
    if "affinity" not in pod["spec"]:
        return []
    rule = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return [rule["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].partition(".")[2]]


def _settle(cluster, plays, backoff=0):
    """Bind pods until the controllers have been silent for a while, and a backoff has passed."""
    cluster.wait_for_silence(_PAUSE)
    for play in plays:
        play.retry_refusals()
    cluster.wait_for_silence(_PAUSE)
    silence = _SILENCE + backoff
    while True:
        if [play for play in plays if play.bind()] or silence > _SILENCE:
            cluster.wait_for_silence(silence)
            silence = _SILENCE
        elif time.monotonic() - cluster.last_change >= _SILENCE:
            return
        else:
            cluster.wait_for_silence(_PAUSE)


def record(cases):
    """Return the cases whose two plays agree, with the pods to expect after each step."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        plane = stack.enter_context(closing(ControlPlane(folder)))
        plane.start(scheduling=False)
        plane.start_controllers(*CONTROLLERS.split())
        cluster = Cluster(plane)
        pairs = [[Play(cluster, case, back, stack) for back in (False, True)] for case in cases]
        plays = [play for pair in pairs for play in pair]
        for step in range(STEPS):
            # A Job may count a lost pod only once it is gone, and back off from then.
            backoff = max(play.job_backoff() for play in plays)
            for play in plays:
                play.run_kubelets(step)
            _settle(cluster, plays, backoff)
            if any(case["steps"][step] for case in cases):
                for play in plays:
                    play.act(step)
                _settle(cluster, plays)
                if backoff := max(play.job_backoff() for play in plays):
                    _settle(cluster, plays, backoff)
            for play in plays:
                play.observe()
            print(f"step {step + 1} of {STEPS}", file=sys.stderr)
    return [
        case | {"expect": first.answers}
        for case, (first, second) in zip(cases, pairs, strict=True)
        if first.answers == second.answers
    ]


def main(first_seed, count, path):
    seeds = range(int(first_seed), int(first_seed) + int(count))
    kept = record([make_case(seed) for seed in seeds])
    text = "".join(f"{json.dumps(case)}\n" for case in kept)
    Path(path).write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"kept {len(kept)} of {len(seeds)} cases", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
