"""The HTTP back end of the property checker, against a stand-in on loopback."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from typer.testing import CliRunner

import sim
from sim.cli.main import app
from tests.manifests import scenario, started
from tests.tiers.multicluster.fleet.builders import (
    SIZE,
    clusters,
    located,
    needs_vms,
    placement,
    table,
)
from tests.tiers.multicluster.hub.support import pool

OFFER = json.dumps({"recommendedVmSizes": {"regularVmSizes": [{"name": SIZE}]}})
SILENCE, HANG_UP = "silence", "hang up"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.calls.append((self.path, self.headers, body))
        reply = server.replies.pop(0) if server.replies else (200, OFFER)
        if reply == SILENCE:
            server.done.wait(10)
        elif reply != HANG_UP:
            self.send_response(reply[0])
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Length", str(len(reply[1])))
            self.end_headers()
            self.wfile.write(reply[1].encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.calls, served.replies, served.done = [], [], threading.Event()
        served.address = f"http://127.0.0.1:{served.server_port}/compute"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.done.set()
        served.shutdown()


def asking(server, *more, location="eastus", seconds=0.001, timeout=10):
    client = sim.Recommender(server.address, tenant="tenant", timeout=timeout)
    objects = located("c1", location), placement(affinity=needs_vms()), *more
    return started(*objects, seconds=seconds, plugins=[client])


def test_the_request_has_the_wire_format(server):
    assert clusters(asking(server)) == ["c1"]
    [(path, headers, body)] = server.calls
    assert path == (
        "/compute/subscriptions/sub/providers/Microsoft.Compute/locations/eastus"
        "/vmSizeRecommendations/vmAttributeBased/generate"
    )
    assert headers["Content-Type"] == headers["Accept"] == "application/json"
    assert headers["Grpc-Metadata-subscriptionTenantID"] == "tenant"
    assert uuid.UUID(headers["Grpc-Metadata-clientRequestID"]).version == 4
    assert "Authorization" not in headers
    assert body == {
        "subscription_id": "sub",
        "location": "eastus",
        "regular_priority_profile": {
            "capacity_unit_type": "CAPACITY_UNIT_TYPE_VM_INSTANCE_COUNT",
            "target_capacity": 10,
        },
        "recommendation_properties": {
            "restrictions_filter": "RESTRICTIONS_FILTER_QUOTA_AND_OFFER_RESTRICTIONS"
        },
        "resource_properties": {"vm_attributes": {"allowed_vm_sizes": [SIZE]}},
    }


@pytest.mark.parametrize(
    ("status", "body", "picked"),
    [
        (201, json.loads(OFFER), ["c1"]),
        (
            200,
            {"recommended_vm_sizes": {"regular_vm_sizes": [{"name": SIZE.lower()}]}, "x": 1},
            ["c1"],
        ),
        (200, {}, []),
        (200, {"recommendedVmSizes": {}}, []),
        (200, {"recommendedVmSizes": {"spotVmSizes": [{"name": SIZE}]}}, []),
        (200, {"recommendedVmSizes": {"regularVmSizes": [{"name": "other", "size": SIZE}]}}, []),
    ],
)
def test_an_answer_settles_the_member(server, status, body, picked):
    server.replies = [(status, json.dumps(body))]
    state = asking(server, seconds=60).state()["placements"]["web"]
    assert (state["clusters"], state["fulfilled"], len(server.calls)) == (picked, True, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "retried", "said"),
    [
        *(((status, "{}"), True, f"status {status}") for status in (429, 500, 502, 503, 504)),
        *(((status, "{}"), False, f"status {status}") for status in (307, 400, 401, 404, 408, 501)),
        *(
            ((200, text), True, "cannot be read")
            for text in ("not json", "", "[]", '{"recommendedVmSizes": {"regularVmSizes": [1]}}')
        ),
        (SILENCE, True, "no answer in 0.5 s"),
        (HANG_UP, True, "could not be reached"),
    ],
)
def test_an_outage_fails_the_cycle_visibly(server, reply, retried, said):
    server.replies = [reply]
    simulation = asking(server, timeout=0.5 if reply == SILENCE else 10)
    assert not simulation.state()["placements"]["web"]["fulfilled"]
    simulation.advance("1h")
    assert clusters(simulation) == ["c1"] * retried
    assert any(said in warning for warning in simulation.result().summary()["warnings"])


@pytest.mark.parametrize(
    ("location", "segment"), [("a/b", "a%2Fb"), ("a?b#c", "a%3Fb%23c"), ("..", "%2E%2E")]
)
def test_a_location_stays_one_segment(server, location, segment):
    asking(server, location=location)
    [(path, _, body)] = server.calls
    assert path.endswith(f"/locations/{segment}/vmSizeRecommendations/vmAttributeBased/generate")
    assert body["location"] == location


def test_an_instant_puts_each_question_once_and_passes_over_a_table(server):
    simulation = asking(server, located("c2", "eastus"), located("c3", "westus"), table())
    assert (clusters(simulation), len(server.calls)) == (["c1", "c2", "c3"], 2)
    assert "SkuCapacity is passed over" in str(simulation.result().summary()["warnings"])


def test_a_file_cannot_name_an_address(server):
    named = table() | {"spec": {"address": server.address}}
    with pytest.raises(sim.InputError, match="address"):
        started(named, located("c1", "eastus"), placement(affinity=needs_vms()))
    assert not server.calls


def test_the_address_and_tenant_are_checked_at_once(server, monkeypatch):
    monkeypatch.delenv("AZURE_TENANT_ID", raising=False)
    with pytest.raises(sim.InputError, match="AZURE_TENANT_ID"):
        sim.Recommender(server.address)
    for address in ("", server.address.removeprefix("http://"), server.address + "?a=b"):
        with pytest.raises(sim.InputError, match="expected an address"):
            sim.Recommender(address, tenant="tenant")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    ["run", "explain web", "compare --grid load=1,2 --seeds 1 --workers 2", "plan --seeds 1"],
)
def test_each_command_asks_the_recommender_anew(server, command, tmp_path, monkeypatch):
    monkeypatch.setenv("AZURE_TENANT_ID", "tenant")
    monkeypatch.setenv("SCHEDSIM_CACHE", str(tmp_path / "cache"))
    work = {"web": {"namespace": "web", "replicas": 2, "requests": {"cpu": 3}}}
    given = scenario(pools={"all": pool("c1", 4)}, workloads=work)
    path = tmp_path / "fleet.yaml"
    objects = given, located("c1", "eastus"), placement(affinity=needs_vms())
    path.write_text(yaml.dump_all(objects))
    arguments = [*command.split(), str(path), "--recommender", server.address]
    offered = CliRunner().invoke(app, arguments)
    assert offered.exit_code == 0, offered.output
    server.replies += [(403, "")] * 1000
    refused = CliRunner().invoke(app, arguments)
    assert "403" in refused.output
    assert "403" not in offered.output
