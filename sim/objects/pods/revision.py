"""The hash by which a rollout tells whether two pod templates are the same."""

from __future__ import annotations

import contextlib
import hashlib
from functools import lru_cache
from typing import Any

import msgspec

from sim.objects.meta import TEMPLATE_HASH
from sim.objects.pods.templates import PodManifest
from sim.objects.values.quantity import parse_quantity
from sim.util.reuse import reused

# The API server fills these in, so a dump has them where the original manifest does not.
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


@reused
def revision(template: PodManifest) -> str:
    """Return a template's hash. Any change gives a new one, even to an image or a variable."""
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
    """Drop defaults and empty values, and spell quantities one way, for hashing."""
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
