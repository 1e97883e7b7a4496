"""A small API server on loopback that can drop connections, forget its history and refuse."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from sim.inputs.documents.patches import merged

SERVED = {
    "v1": {
        "pods": "Pod",
        "pods/status": "Pod",
        "nodes": "Node",
        "secrets": "Secret",
        "configmaps": "ConfigMap",
    },
    "apps/v1": {"deployments": "Deployment", "replicasets": "ReplicaSet"},
    "batch/v1": {"cronjobs": "CronJob"},
    "kueue.x-k8s.io/v1beta2": {"clusterqueues": "ClusterQueue"},
    "ray.io/v1": {"rayjobs": "RayJob"},
    "resource.k8s.io/v1beta1": {
        "resourceclaims": "ResourceClaim",
        "resourceslices": "ResourceSlice",
    },
}
PAGE = 3


class MockServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.changed = threading.Condition()
        self.objects, self.history, self.requests = {}, [], []
        self.version = self.forgotten = self.drops = 0
        self.release = "v1.34.3"
        self.refused = set()  # of verb and plural
        self.busy_until = 0  # Until then, on the monotonic clock, every request gets a 429.
        self.gone_as_status = self.expire_a_page = False

    def put(self, given, verb=None):
        with self.changed:
            key = given["kind"], given["metadata"]["name"]
            self.version += 1
            old = self.objects.pop(key, None)
            uid = old["metadata"]["uid"] if old else f"uid-{self.version}"
            new = merged(given, {"metadata": {"uid": uid, "resourceVersion": str(self.version)}})
            if verb != "DELETED":
                self.objects[key] = new
            self.history.append((self.version, verb or ("MODIFIED" if old else "ADDED"), new))
            self.changed.notify_all()

    def drop_watches(self):
        with self.changed:
            self.drops += 1
            self.changed.notify_all()

    def watches(self, plural):
        return [q for path, q in self.requests if path.endswith(plural) and "watch" in q]


class _Handler(BaseHTTPRequestHandler):
    """This handler answers only GET requests."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        path, query = urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query))
        self.drops = self.server.drops
        self.server.requests.append((path, query))
        self.only = query.get("fieldSelector", "").removeprefix("metadata.name=")
        rest = path.split("/", 2)[-1]
        version, _, plural = rest.rpartition("/")
        if self.headers["Authorization"] != "Bearer token":
            self.reply({"message": "Unauthorized"}, 401)
        elif time.monotonic() < self.server.busy_until:
            self.reply({"message": "Too many requests"}, 429)
        elif path == "/version":
            self.reply({"gitVersion": self.server.release})
        elif path == "/apis":
            offered = [each for each in SERVED if "/" in each]
            groups = [{"name": v.split("/")[0], "versions": [{"groupVersion": v}]} for v in offered]
            self.reply({"groups": groups})
        elif rest in SERVED:
            self.reply({"resources": [{"name": n, "kind": k} for n, k in SERVED[rest].items()]})
        elif ("watch" if "watch" in query else "list", plural) in self.server.refused:
            self.reply({"message": f'{plural} is forbidden: User "someone"'}, 403)
        elif "watch" in query:
            self.watch(SERVED[version][plural], int(query["resourceVersion"]))
        else:
            self.list(SERVED[version][plural], int(query.get("continue", 0)))

    def wants(self, each, kind):
        return each["kind"] == kind and self.only in ("", each["metadata"]["name"])

    def reply(self, body, status=200):
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        if status == 429:
            self.send_header("Retry-After", "2")
        self.end_headers()
        self.wfile.write(text)

    def list(self, kind, first):
        server = self.server
        if first and server.expire_a_page:
            server.expire_a_page = False
            return self.reply({"message": "the continue parameter is too old"}, 410)
        with server.changed:
            found = [each for _, each in sorted(server.objects.items()) if self.wants(each, kind)]
            meta = {"resourceVersion": str(server.version)}
        if found[first + PAGE :]:
            meta["continue"] = str(first + PAGE)
        bare = [merged(each, {"kind": None, "apiVersion": None}) for each in found]
        return self.reply({"metadata": meta, "items": bare[first : first + PAGE]})

    def watch(self, kind, seen):
        server, expired = self.server, {"code": 410, "message": "too old resource version"}
        if seen < server.forgotten and server.gone_as_status:
            return self.reply(expired, 410)
        self.close_connection = True
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with server.changed:
            if seen < server.forgotten:
                return self.chunk(json.dumps({"type": "ERROR", "object": expired}) + "\n")
            while server.drops == self.drops:
                for version, verb, each in server.history:
                    if version > seen and self.wants(each, kind):
                        self.chunk(json.dumps({"type": verb, "object": each}) + "\n")
                seen = server.version
                server.changed.wait()
        return self.chunk('{"type": "ADDED", "object": {"metadata": {"name": "torn')

    def chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())
