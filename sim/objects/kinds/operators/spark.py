"""The driver and executors of a SparkApplication, sized as Spark sizes them on Kubernetes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from sim.objects.errors import InputError
from sim.objects.kinds.operators.cursor import Cursor, RawPodSet, with_changes, with_value
from sim.objects.values.duration import NEVER

END_STATES = ("COMPLETED", "FAILED", "SUBMISSION_FAILED")
_MIB_PER_UNIT = {"b": 2**-20, "k": 2**-10, "": 1, "m": 1, "g": 2**10, "t": 2**20, "p": 2**30}
_LEAST_OVERHEAD = "384m"
_POD_FIELDS = ("affinity", "priorityClassName", "schedulerName", "terminationGracePeriodSeconds")


def allocates_dynamically(spec: Cursor) -> bool:
    return _is_on(_setting(spec, "dynamicAllocation.enabled", "dynamicAllocation.enabled"))


def pod_sets(spec: Cursor, name: str) -> Iterator[RawPodSet]:
    """Yield the driver and the executors. The driver runs until the last executor is done."""
    if not spec.data:
        return
    executors = _executors(spec)
    driver = _template(spec, "driver", name)
    yield RawPodSet("driver", driver, "spec.driver", 1, overtime=NEVER if executors else 0)
    yield RawPodSet("executor", _template(spec, "executor", name), "spec.executor", executors)


def _setting(spec: Cursor, path: str, *keys: str) -> Cursor:
    """Find a setting in the spec's own field if it has one, or else under a key of `sparkConf`."""
    if path and spec.at(path).data is not None:
        return spec.at(path)
    conf = spec.mapping("sparkConf")
    key = next((f"spark.{key}" for key in keys if f"spark.{key}" in conf), None)
    return Cursor(conf[key], f"spec.sparkConf[{key}]") if key else Cursor(None)


def _is_on(setting: Cursor) -> bool:
    return str(setting.data).lower() == "true"


def _number(setting: Cursor, absent: float) -> float:
    if setting.data is None:
        return absent
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", str(setting.data)):
        raise InputError(f"{setting.field}: expected a number")
    return float(setting.data)


def _mebibytes(setting: Cursor, absent: str = "0", plain: str = "m") -> int:
    """Read a size as Java writes it. `plain` is the unit of a number that has none."""
    text = str(absent if setting.data is None else setting.data).strip().lower()
    if not (match := re.fullmatch(r"([0-9]{1,18})(?:([kmgtp])b?|(b))?", text)):
        raise InputError(f"{setting.field}: expected a size as Spark writes it, such as 512m or 2g")
    return int(int(match[1]) * _MIB_PER_UNIT[match[2] or match[3] or plain])


def _executors(spec: Cursor) -> int:
    instances = _setting(spec, "executor.instances", "executor.instances")
    if not allocates_dynamically(spec):
        return int(_number(instances, 1))
    paths = ("dynamicAllocation.initialExecutors", "dynamicAllocation.minExecutors")
    return int(
        max(_number(each, 0) for each in (instances, *(_setting(spec, p, p) for p in paths)))
    )


def _memory(spec: Cursor, role: str) -> int:
    """Add up a pod's heap, its overhead and an executor's other memory, in MiB."""
    heap = _mebibytes(_setting(spec, f"{role}.memory", f"{role}.memory"), "1g")
    language = spec.at("type").data
    factor = _setting(spec, "", f"{role}.memoryOverheadFactor")
    if factor.data is None:
        factor = _setting(spec, "memoryOverheadFactor", "kubernetes.memoryOverheadFactor")
    share = int(heap * _number(factor, 0.4 if language in ("Python", "R") else 0.1))
    least = _mebibytes(_setting(spec, "", f"{role}.minMemoryOverhead"), _LEAST_OVERHEAD)
    overhead = _setting(spec, f"{role}.memoryOverhead", f"{role}.memoryOverhead")
    total = heap + _mebibytes(overhead, str(max(share, least)))
    if role == "executor" and language == "Python":
        total += _mebibytes(_setting(spec, "", "executor.pyspark.memory"))
    if role == "executor" and _is_on(_setting(spec, "", "memory.offHeap.enabled")):
        total += _mebibytes(_setting(spec, "", "memory.offHeap.size"), plain="b")
    return total


def _resources(spec: Cursor, role: str) -> dict[str, Any]:
    cpu = _setting(spec, f"{role}.coreRequest", f"kubernetes.{role}.request.cores").data
    cpu = cpu or _number(_setting(spec, f"{role}.cores", f"{role}.cores"), 1)
    memory = f"{_memory(spec, role)}Mi"
    limits: dict[str, Any] = {"memory": memory}
    if most := _setting(spec, f"{role}.coreLimit", f"kubernetes.{role}.limit.cores").data:
        limits["cpu"] = most
    if gpu := spec.at(f"{role}.gpu.name").data:
        limits[str(gpu)] = spec.number(f"{role}.gpu.quantity", 0)
    elif vendor := _setting(spec, "", f"{role}.resource.gpu.vendor").data:
        limits[f"{vendor}/gpu"] = _number(_setting(spec, "", f"{role}.resource.gpu.amount"), 0)
    return {"requests": {"cpu": cpu, "memory": memory}, "limits": limits}


def _prefixed(spec: Cursor, prefix: str) -> dict[str, Any]:
    prefix, conf = f"spark.kubernetes.{prefix}.", spec.mapping("sparkConf")
    return {key.removeprefix(prefix): conf[key] for key in conf if key.startswith(prefix)}


def _template(spec: Cursor, role: str, name: str) -> Any:
    """Build a role's pod template on top of the one that it gives, if it gives one."""
    own = spec.at(role)
    base = own.mapping("template")

    def listed(*paths: str) -> list[Any]:
        return [item.data for path in paths for item in own.items(path)]

    main, *others = listed("template.spec.containers") or [{"name": f"spark-kubernetes-{role}"}]
    image = own.given("image") or spec.given("image")
    main = with_changes(main, {}, image | {"resources": _resources(spec, role)})
    selector = _prefixed(spec, "node.selector") | spec.mapping("nodeSelector")
    selector |= _prefixed(spec, f"{role}.node.selector") | own.mapping("nodeSelector")
    labels = _prefixed(spec, f"{role}.label") | own.mapping("labels")
    labels |= {"spark-role": role, "sparkoperator.k8s.io/app-name": name}
    pod = own.given(*_POD_FIELDS) | {"nodeSelector": selector}
    meta = {"labels": labels, "annotations": own.mapping("annotations")}
    template = with_changes(base, {}, {"metadata": meta, "spec": pod})
    for field, items in {
        "containers": [main, *others, *listed("sidecars")],
        "initContainers": listed("template.spec.initContainers", "initContainers"),
        "tolerations": listed("template.spec.tolerations", "tolerations"),
    }.items():
        template = with_value(template, f"spec.{field}", items)
    return template
