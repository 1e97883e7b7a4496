"""The real etcd, kube-apiserver, kube-scheduler and kube-controller-manager, on loopback."""

import secrets
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack

import httpx

from tests.live.support import until, write_kubeconfig

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "openssl")
MISSING = [name for name in PROGRAMS if not shutil.which(name)]
_IN_NO_NAMESPACE = (
    "Node",
    "PriorityClass",
    "DeviceClass",
    "ResourceSlice",
    "ClusterRole",
    "ClusterRoleBinding",
)


class ControlPlane:
    """A real control plane. It has no kubelets, so a bound pod stays until it is deleted."""

    def __init__(self, folder):
        self._folder, self._running = folder, {}
        self._etcd, self._peer, self._port = _free_ports(3)
        self._key, self.certificate = folder / "server.key", folder / "server.crt"
        _make_certificate(self._key, self.certificate, "/CN=test")
        self.url = f"https://127.0.0.1:{self._port}"
        self.http = httpx.Client(
            base_url=self.url,
            verify=ssl.create_default_context(cafile=self.certificate),
            trust_env=False,
            timeout=120,
        )
        self._make_credentials()

    def _make_credentials(self):
        folder, (admin, reader) = self._folder, map(secrets.token_hex, (16, 16))
        (folder / "users.csv").write_text(f"{admin},admin,1,system:masters\n{reader},reader,2\n")
        self.admin = write_kubeconfig(folder / "admin.json", self.url, admin, self.certificate)
        self.reader = write_kubeconfig(folder / "reader.json", self.url, reader, self.certificate)
        self.admin_token, self.http.headers["Authorization"] = admin, f"Bearer {admin}"
        # The client's certificate is its own authority.
        _make_certificate(folder / "client.key", folder / "client.crt", "/O=system:masters/CN=me")

    def rotate_credentials(self):
        """Restart the API server, which from then on refuses all earlier credentials."""
        self._end("kube-apiserver")
        self._make_credentials()
        self._start_api_server()

    def start(self, scheduling=True):
        own, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd, self._peer))
        self._run(
            "etcd",
            data_dir=self._folder / "etcd",
            unsafe_no_fsync="true",
            listen_client_urls=own,
            advertise_client_urls=own,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        self._start_api_server()
        if scheduling:
            self.start_scheduler()
            self.start_controllers("resourceclaim", "replicaset")

    def start_scheduler(self, **flags):
        """Start kube-scheduler, and return the path of its log."""
        self._run_client("kube-scheduler", **flags)
        return self._folder / "kube-scheduler.log"

    def start_controllers(self, *names):
        controllers = ",".join(f"{name}-controller" for name in names)
        self._run_client("kube-controller-manager", controllers=controllers)

    def _run_client(self, program, **flags):
        client = {"kubeconfig": self.admin, "leader_elect": "false", "secure_port": 0}
        self._run(program, kube_api_qps=5000, kube_api_burst=5000, **client, **flags)

    def until(self, check, what):
        """Fails at once, with its log, if a program has ended."""

        def checked():
            for name, process in self._running.items():
                assert process.poll() is None, (self._folder / f"{name}.log").read_text()[-2000:]
            return check()

        return until(checked, what, patience=300)

    def restart_api_server(self):
        self._end("kube-apiserver")
        self._start_api_server()

    def close(self):
        self.http.close()
        for name in list(self._running):
            self._end(name)

    def create(self, manifest):
        self._answer(self.http.post(_collection(manifest), json=manifest))

    def grant_to_reader(self, role):
        binding = {**role, "kind": "ClusterRoleBinding", "rules": None}
        binding["roleRef"] = {"kind": "ClusterRole", "name": role["metadata"]["name"]}
        self.create(role)
        self.create(binding | {"subjects": [{"kind": "User", "name": "reader"}]})

    def get(self, manifest):
        response = self.http.get(_path(manifest))
        return None if response.status_code == 404 else self._answer(response)

    def all_like(self, manifest):
        return self._answer(self.http.get(_collection(manifest)))["items"]

    def delete(self, manifest):
        self._answer(self.http.delete(_path(manifest)))

    def patch(self, manifest, changes, part=""):
        headers = {"Content-Type": "application/merge-patch+json"}
        self._answer(self.http.patch(_path(manifest) + part, json=changes, headers=headers))

    def _answer(self, response):
        assert response.is_success, response.text
        return response.json()

    def _start_api_server(self):
        self._run(
            "kube-apiserver",
            etcd_servers=f"http://127.0.0.1:{self._etcd}",
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=self._port,
            tls_cert_file=self.certificate,
            client_ca_file=self._folder / "client.crt",
            tls_private_key_file=self._key,
            token_auth_file=self._folder / "users.csv",
            authorization_mode="RBAC",
            service_account_issuer="test",
            service_account_key_file=self._key,
            service_account_signing_key_file=self._key,
            service_cluster_ip_range="10.96.0.0/24",
            disable_admission_plugins="ServiceAccount,TaintNodesByCondition",
        )
        self.until(self._is_ready, "kube-apiserver")

    def _is_ready(self):
        try:
            paths = ("/readyz", "/api/v1/namespaces/default")
            return all(self.http.get(path).is_success for path in paths)
        except httpx.TransportError:
            return False

    def _run(self, program, **flags):
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        with (self._folder / f"{program}.log").open("a") as log:
            self._running[program] = subprocess.Popen([program, *words], stdout=log, stderr=log)

    def _end(self, program):
        process = self._running.pop(program)
        process.kill()
        process.wait()


def _make_certificate(key, certificate, subject):
    making = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    files = ["-subj", subject, "-keyout", key, "-out", certificate]
    subprocess.run([*making.split(), *files], check=True, capture_output=True)


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def _path(manifest):
    return f"{_collection(manifest)}/{manifest['metadata']['name']}"


def _collection(manifest):
    version, kind = manifest["apiVersion"], manifest["kind"]
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    scope = "" if kind in _IN_NO_NAMESPACE else "/namespaces/default"
    return f"{root}{scope}/{kind.lower()}{'es' if kind.endswith('s') else 's'}"
