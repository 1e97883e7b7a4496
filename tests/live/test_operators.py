"""What is saved of an operator's object gives the same pods as the object, and holds no secret."""

import pytest

from sim.live.kinds import wanted_kinds
from sim.live.pruning import pruned
from tests.controllers.support import play
from tests.controllers.test_operators import NODES, one
from tests.controllers.test_ray_and_spark import spark

ON_B = {"nodeSelector": {"kubernetes.io/hostname": "b"}}
SIDECAR = {"name": "s", "args": ["hunter2"], "resources": {"requests": {"cpu": "300m"}}}
CONF = {"spark.executor.memory": "3g", "spark.hadoop.fs.s3a.access.key": "hunter2"}


@pytest.mark.parametrize(
    "manifest",
    [
        one("Rollout", 4, strategy={"canary": {"maxSurge": "100%"}}),
        one("Prometheus", containers=[SIDECAR], externalUrl="hunter2", **ON_B),
        spark(sparkConf=CONF, executor={"coreRequest": "1500m", "sidecars": [SIDECAR]} | ON_B),
    ],
    ids=lambda manifest: manifest["kind"],
)
def test_it_makes_the_same_pods(manifest):
    version, kind = manifest["apiVersion"], manifest["kind"]
    saved = pruned(manifest, version, kind, wanted_kinds()[version.partition("/")[0], kind])
    assert "hunter2" not in str(saved)
    events = [{"at": "1m", "restart": "rollout/web"}] if kind == "Rollout" else []
    columns = ["node", "submitted_seconds", "cpu.requested", "memory.requested"]
    given, kept = (play(*NODES, each, events=events).pods[columns] for each in (manifest, saved))
    assert kept.equals(given)
