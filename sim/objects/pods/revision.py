"""Telling whether two pod templates are the same, as a rollout must."""

from __future__ import annotations

import contextlib
import hashlib
from functools import lru_cache
from typing import Any

import msgspec

from sim.objects.meta import TEMPLATE_HASH
from sim.objects.pods.templates import PodManifest
from sim.objects.values.quantity import parse_quantity

# What the API server fills in, so that a dump has it and the manifest behind the dump has not.
_DEFAULTS: dict[str, Any] = {
    "apiVersion": "v1",
    "defaultMode": 0o644,
    "divisor": "0",
    "dnsPolicy": "ClusterFirst",
    "failureThreshold": 3,
    "periodSeconds": 10,
    "protocol": "TCP",
    "resources": {},
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "scheme": "HTTP",
    "securityContext": {},
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
}
_DERIVED = ("imagePullPolicy", "serviceAccount")
_UNSET: tuple[object, ...] = (None, "", [], False)


def revision(template: PodManifest) -> str:
    """A hash of a template. Any change, to an image or a variable too, gives a new one."""
    meta = template.metadata
    labels = {key: value for key, value in meta.labels.items() if key != TEMPLATE_HASH}
    return _hashed(_encoded((labels, dict(meta.annotations), template.spec)))


@lru_cache(maxsize=1024)
def _hashed(text: bytes) -> str:
    labels, annotations, spec = msgspec.json.decode(text)
    return hashlib.sha256(_encoded((labels, annotations, _canonical(spec)))).hexdigest()[:10]


def _encoded(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=str, order="sorted")


def _canonical(value: Any, field: str = "") -> Any:
    if type(value) is list:
        return [_canonical(each) for each in value]
    if type(value) is not dict:
        return value
    if field in ("requests", "limits"):
        with contextlib.suppress(ValueError):
            return {name: str(parse_quantity(amount)) for name, amount in value.items()} or None
    kept = {}
    for key, given in value.items():
        inner = _canonical(given, key)
        unset = type(inner) is not int and inner in _UNSET
        # An init container that always restarts is a sidecar.
        default = inner == _DEFAULTS.get(key) and not (key == "restartPolicy" and "image" in value)
        if not (unset or default or key in _DERIVED):
            kept[key] = inner
    return kept
