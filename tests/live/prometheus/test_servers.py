"""Imports through a gateway that has limits, asks for credentials, or fails."""

import base64
import json
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import sim
from benchmarks.prometheus import ORIGIN, serving
from sim.cli.exit_status import status_of
from sim.cli.main import app
from tests.live.prometheus.clusters import DAY, ODD

pytestmark = pytest.mark.slow

SECRET = "s3cr3t-w0rd"


@contextmanager
def gateway(url, answer, tls=None):
    """Pass requests on to Prometheus, unless `answer` returns a status, headers and a body."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self)
            if not (reply := answer(self, len(requests))):
                real = client.get(url + self.path)
                reply = real.status_code, {}, real.text
            self.send_response(reply[0])
            for header in reply[1].items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply[2].encode())

        def log_message(self, *arguments):
            pass

    with httpx.Client() as client, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


def objects(path):
    """Return the lines of an import, without the last, whose warnings depend on the period."""
    return path.read_text().splitlines()[:-1]


def command(capsys, address, path, *options):
    period = ["--start", str(ORIGIN), "--end", str(ORIGIN + DAY), "--selector", "cluster=odd"]
    status = status_of(lambda: app(["history", address, "-o", str(path), *period, *options]))
    printed = capsys.readouterr()
    return status, printed.out + printed.err


def test_a_limit_on_samples_gives_the_same_file(database, imported_odd, tmp_path):
    shutil.copytree(database / "data", tmp_path / "data", ignore=shutil.ignore_patterns("lock"))
    with serving(tmp_path, "--query.max-samples=700") as limited:
        query = {"query": "kube_pod_info{cluster='odd'}[1h]", "time": ORIGIN + 3600}
        assert httpx.get(f"{limited}/api/v1/query", params=query).status_code == 422
        written = sim.history(limited, tmp_path / "out.jsonl", **ODD)
    assert objects(written.path) == objects(imported_odd.path)


def test_busy_and_partial_answers_are_asked_for_again(url, imported_odd, tmp_path, pauses):
    empty = {"status": "success", "data": {"resultType": "matrix", "result": []}}
    too_many = {"status": "error", "error": "exceeded maximum resolution of 11,000 points"}
    replies = {
        1: (400, {}, json.dumps(too_many)),
        3: (429, {"Retry-After": "7"}, "slow down"),
        20: (503, {}, "<html>no upstream</html>"),
        21: (200, {}, json.dumps(empty | {"warnings": ["No StoreAPIs matched"]})),
        22: (200, {}, json.dumps(empty | {"isPartial": True})),
        23: (200, {"Content-Length": "999"}, '{"status":'),
        40: (504, {}, ""),
    }
    with gateway(url, lambda _, number: replies.get(number)) as (address, requests):
        written = sim.history(address, tmp_path / "out.jsonl", **ODD)
    assert pauses == [7, 1, 2, 4, 8]
    assert all("partial_response=false" in each.path for each in requests)
    assert objects(written.path) == objects(imported_odd.path)


def test_an_interrupted_import_goes_on_where_it_stopped(
    url, imported_odd, tmp_path, pauses, capsys
):
    path, down = tmp_path / "out.jsonl", range(51, 58)
    with gateway(url, lambda _, n: n in down and (503, {}, "")) as (address, requests):
        status, text = command(capsys, address, path, "--token", SECRET)
        assert (status, "The same command goes on" in text) == (3, True)
        assert [each.name for each in tmp_path.iterdir()] == ["out.jsonl.partial"]
        assert SECRET.encode() not in (tmp_path / "out.jsonl.partial").read_bytes()
        status, text = command(capsys, address, path)
    assert (status, "12 pods on 4 nodes" in text) == (0, True)
    again = {each.path for each in requests[:50]} & {each.path for each in requests[57:]}
    assert all("kube_node_status_allocatable" in each for each in again)
    assert objects(path) == objects(imported_odd.path)
    assert list(tmp_path.iterdir()) == [path]


BASIC = "Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()


@pytest.mark.parametrize(
    ("userinfo", "options", "header", "value"),
    [
        ("", ["--token", SECRET], "Authorization", f"Bearer {SECRET}"),
        ("", ["--token-file", "token"], "Authorization", f"Bearer {SECRET}"),
        ("", ["--user", "ann", "--password", SECRET], "Authorization", BASIC),
        (f"ann:{SECRET}@", [], "Authorization", BASIC),
        ("", ["--header", f"X-Key: {SECRET}"], "X-Key", SECRET),
        ("", ["--tenant", "team-a"], "X-Scope-OrgID", "team-a"),
    ],
)
def test_credentials_reach_the_server_and_no_message(
    url, tmp_path, monkeypatch, capsys, userinfo, options, header, value
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "token").write_text(f"\ufeff{SECRET}\r\n")

    def echo(request, _):
        return 400, {"Content-Type": "text/plain"}, f"bad request with {request.headers[header]}"

    with gateway(url, echo) as (address, requests):
        status, text = command(capsys, address.replace("//", f"//{userinfo}"), "out", *options)
    assert requests[0].headers[header] == value
    assert (status, "400 Bad Request: bad request with" in text) == (2, True)
    assert SECRET not in text
    assert BASIC[6:] not in text


@pytest.mark.parametrize(
    ("reply", "options", "message"),
    [
        ((401, {}, ""), {}, "401 Unauthorized; check the token"),
        ((404, {}, ""), {}, "with any path prefix"),
        ((302, {"Location": "/login"}, ""), {}, "302 Found, and no answer of Prometheus' API"),
        ((200, {}, "<html>"), {}, "no answer of Prometheus' API"),
        ((422, {}, '{"status": "error", "error": "too many samples"}'), {}, "too many samples"),
        (None, {"token": f"{SECRET}\nmore"}, "Authorization: its value must be one line"),
        (None, {"ca_file": __file__}, "expected a file with a CA's certificate"),
    ],
)
def test_a_refusal_is_one_clear_error(url, tmp_path, reply, options, message):
    with (
        gateway(url, lambda *_: reply) as (address, _),
        pytest.raises(sim.InputError, match=message) as error,
    ):
        sim.history(address, tmp_path / "out.jsonl", **ODD, **options)
    assert SECRET not in str(error.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_private_ca_is_trusted_only_if_it_is_given(url, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    )
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with gateway(url, lambda *_: None, tls) as (address, _):
        with pytest.raises(sim.InputError, match="give its CA with --ca-file"):
            sim.history(address, tmp_path / "out.jsonl", **ODD)
        written = sim.history(address, tmp_path / "out.jsonl", ca_file=certificate, **ODD)
    assert written.pods == 12
