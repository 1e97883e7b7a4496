"""CPU seconds for the same pods and nodes in one cluster and in many, and for many summaries."""

import time

import sim

NODES, PODS = 2000, 20_000


def scenario(members: int) -> dict:
    names = [f"m{number}" for number in range(members)] if members > 1 else [""]
    pool = {"nodes": NODES // members, "allocatable": {"cpu": 32, "memory": "128Gi"}}
    work = {"arrivals": {"every": "1s", "count": PODS // members}, "runTime": "10m"}
    return {
        "kind": "Scenario",
        "pools": {f"p{name}": pool | {"cluster": name} for name in names},
        "workloads": {
            f"w{name}": work | {"cluster": name, "requests": {"cpu": 1}} for name in names
        },
    }


def summaries(count: int) -> list[dict]:
    status = {"resourceSummary": {"allocatable": {"cpu": 1000, "pods": 10_000}}}
    header = {"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "status": status}
    return [header | {"metadata": {"name": f"m{number}"}} for number in range(count)]


def timed(title: str, *inputs: object) -> None:
    start = time.process_time()
    placed = sim.run(*inputs).summary()["pods"]["placed"]
    print(f"{title:<32}{placed:>8,} pods{time.process_time() - start:8.2f} s")


if __name__ == "__main__":
    sim.run(scenario(2)).summary()  # loads the compiled kernels
    for count in (1, 10, 100, 1000):
        timed(f"{NODES:,} nodes in {count:,}", scenario(count))
    pod = {"kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{}]}}
    for count in (1000, 10_000):
        timed(f"{count:,} summaries", summaries(count), pod)
