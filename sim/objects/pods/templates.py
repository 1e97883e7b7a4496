"""The reading of pod manifests and pod templates. Those that are alike become one PodTemplate."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec

from sim.objects.decoding import Labels, LenientStruct, decode, suggestion
from sim.objects.errors import Assumption, InputError
from sim.objects.meta import GPU_SHARE, POD_SET_PREFIX, RUN_TIME, ObjectMeta
from sim.objects.pods.annotations import GPU_FRACTION, unread_annotations
from sim.objects.pods.podspec import Container, PodSpec, PodTemplate, ResourceRequirements, Volume
from sim.objects.pods.status import PodStatus
from sim.objects.values.duration import NEVER, Duration
from sim.objects.values.quantity import GPU, Quantity, ResourceList
from sim.util.reuse import reused

_CACHE_SIZE = 8192
_encode = msgspec.msgpack.Encoder(enc_hook=repr).encode
_READ_ANNOTATIONS = (RUN_TIME, GPU_SHARE, GPU_FRACTION)
_EXTRA_DIGITS = re.compile(r"(?<=\.\d{3})\d+$")
# In these namespaces, KAI and Run:ai keep a pod on each shared GPU. The shares count in its place.
_GPU_RESERVATIONS = ("kai-resource-reservation", "runai-reservation")
_SPEC_FIELDS = frozenset(PodSpec.__struct_encode_fields__) | frozenset(
    "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers "  # noqa: SIM905
    "hostAliases hostIPC hostPID hostUsers hostname hostnameOverride imagePullSecrets os "
    "readinessGates restartPolicy securityContext serviceAccount serviceAccountName "
    "setHostnameAsFQDN shareProcessNamespace subdomain".split()
)
_CONTAINER_FIELDS = frozenset(
    "args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports "  # noqa: SIM905
    "readinessProbe resizePolicy resources restartPolicy restartPolicyRules securityContext "
    "startupProbe stdin stdinOnce terminationMessagePath terminationMessagePolicy tty "
    "volumeDevices volumeMounts workingDir".split()
)
NODE_NAME_IGNORED = "nodeName is ignored in a template: to hold pods to a node, use nodeSelector"
INLINE_DISKS = frozenset(
    {"awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk", "iscsi", "rbd"}
)

_CheckedSpec = tuple[PodSpec, tuple[Volume, ...]]  # The local volumes are taken out of the spec.


class PodManifest(LenientStruct, frozen=True):
    """A pod or pod template, with its spec still raw."""

    metadata: ObjectMeta = ObjectMeta()
    spec: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it
    status: PodStatus = PodStatus()


class TemplateReader:
    """A decoder of pod manifests that caches its templates, so that alike pods share one."""

    def __init__(self, warn: Callable[[str, str], None]) -> None:
        """Take the function that reports a warning, given its text and the place it is about."""
        self._warn = warn
        self._by_text: dict[bytes, PodTemplate] = {}
        self._by_value: dict[tuple[Any, ...], PodTemplate] = {}
        # Many owners, such as the Jobs of one CronJob, have the same spec under different names.
        self._owners_specs: dict[bytes, _CheckedSpec] = {}

    def read(
        self, manifest: PodManifest, where: object, field: str = "", pod_level_resize: bool = False
    ) -> PodTemplate:
        """Return a manifest's template, or raise InputError.

        For a template inside an owner, `field` is its path there, with a dot at the end.
        """
        if annotations := manifest.metadata.annotations:
            for warning in unread_annotations(
                tuple(annotations), "pod template" if field else "pod"
            ):
                self._warn(warning, str(where))
        if field and type(node := manifest.spec.get("nodeName")) is str and node:
            self._warn(NODE_NAME_IGNORED, str(where))
        try:
            identity, text = _identity(manifest)
        except (RecursionError, OverflowError, UnicodeError):
            raise InputError(f"{where}: {field}spec: holds a value that cannot be read") from None
        template = self._by_text.get(text)
        if template is None:
            for cache in (self._by_text, self._by_value, self._owners_specs):
                if len(cache) >= _CACHE_SIZE:
                    cache.clear()
            place = str(where)
            if not field:
                spec, local = _checked_spec(manifest, place, "spec")
            elif (spec_text := _encode(manifest.spec)) in self._owners_specs:
                spec, local = self._owners_specs[spec_text]
            else:
                spec, local = _checked_spec(manifest, place, f"{field}spec")
                self._owners_specs[spec_text] = spec, local
            for warning in _unread_fields(manifest):
                self._warn(warning, place)
            template = self._by_value.get(key := (identity, spec, local))
            if template is None:
                template = self._by_value[key] = _template(manifest, spec, local, place, field)
            self._by_text[text] = template
        status = manifest.status
        if status.container_statuses or status.init_container_statuses or status.resources:
            spec = status.resized(template.spec, pod_level_resize)
            if spec != template.spec:
                key = (identity, spec, template.local_volumes)
                return self._by_value.setdefault(key, template.with_spec(spec))
        return template


@reused
def _identity(manifest: PodManifest) -> tuple[tuple[Any, ...], bytes]:
    """Return what a template takes from the metadata, and a text of that with the raw spec."""
    meta, raw, read_annotations = manifest.metadata, manifest.spec, None
    if annotations := meta.annotations:
        of_kueue = [each for each in annotations.items() if each[0].startswith(POD_SET_PREFIX)]
        read_annotations = (*map(annotations.get, _READ_ANNOTATIONS), *of_kueue)
    identity = (meta.namespace, meta.labels, meta.owner_references, meta.dumped, read_annotations)
    # The node differs from pod to pod, so it is no part of a template.
    if type(raw.get("nodeName")) is str:
        raw = raw | {"nodeName": ""}
    return identity, _encode((identity, raw))


@reused
def _unread_fields(manifest: PodManifest) -> list[str]:
    """Word a warning for each field of the spec that is unknown or not modelled."""
    raw, texts = manifest.spec, list[str]()
    parts = [("pod spec", raw, _SPEC_FIELDS)]
    for container in (*raw["containers"], *(raw.get("initContainers") or ())):
        parts.append(("container", container or {}, _CONTAINER_FIELDS))
    for what, part, known in parts:
        for name in sorted(map(str, part.keys() - known)):
            texts.append(f"unknown {what} field {name} is ignored{suggestion(name, known)}")
    for volume in raw.get("volumes") or ():
        for name in sorted(INLINE_DISKS.intersection(volume or ())):
            text = Assumption(
                f"conflicts and attach limits of inline {name} volumes are not modelled, so"
                " more such pods may share a node than would"
            )
            texts.append(text)
    return texts


@reused
def _checked_spec(manifest: PodManifest, where: str, field: str) -> _CheckedSpec:
    spec = decode(manifest.spec, PodSpec, where, field)
    try:
        spec.check()
    except ValueError as error:
        raise InputError(f"{where}: {field}.{error}") from None
    # Dropping what differs from pod to pod lets them share a shape.
    volumes = tuple([v for v in spec.volumes if v.persistent_volume_claim or v.ephemeral])
    local = tuple([v for v in spec.volumes if v.empty_dir or v.host_path])
    images = tuple([v.image.reference for v in spec.volumes if v.image])
    return msgspec.structs.replace(spec, volumes=volumes, image_volumes=images, node_name=""), local


def run_time_of(annotations: Labels, where: object, field: str = "") -> int:
    """Return the run time that the annotations give, or NEVER if they give none."""
    if RUN_TIME not in annotations:
        return NEVER
    place = f"{field}metadata.annotations[{RUN_TIME}]"
    return int(decode(annotations[RUN_TIME], Duration, where, place))


def _gpu_share(annotations: Labels, spec: PodSpec, where: object, field: str) -> int:
    """Return the share of one GPU that the annotations ask for, in thousandths."""
    key = GPU_SHARE if GPU_SHARE in annotations else GPU_FRACTION
    if key not in annotations:
        return 0
    place = f"{field}metadata.annotations[{key}]"
    whole = [(each.resources.limits | each.resources.requests).get(GPU) for each in spec.containers]
    if key == GPU_FRACTION and any(amount is not None for amount in whole):
        return 0  # A row of a table, or a workload, has put whole GPUs in the share's place.
    if any(whole):
        raise InputError(f"{where}: {place}: a pod cannot also request whole GPUs")
    # A fraction is rounded down, so that three of 0.3333 still share one GPU.
    text = annotations[key] if key == GPU_SHARE else _EXTRA_DIGITS.sub("", annotations[key])
    share = int(decode(text, Quantity, where, place))
    if not 0 < share < 1000:
        raise InputError(f"{where}: {place}: must be above 0 and below 1")
    return share


def _without_gpus(container: Container) -> Container:
    given = container.resources
    requests, limits = (
        ResourceList({name: amount for name, amount in each.items() if name != GPU})
        for each in (given.requests, given.limits)
    )
    return msgspec.structs.replace(container, resources=ResourceRequirements(requests, limits))


@reused
def _template(
    manifest: PodManifest, spec: PodSpec, local: tuple[Volume, ...], where: str, field: str
) -> PodTemplate:
    meta = manifest.metadata
    share = _gpu_share(meta.annotations, spec, where, field)
    if meta.namespace in _GPU_RESERVATIONS:
        spec = msgspec.structs.replace(spec, containers=tuple(map(_without_gpus, spec.containers)))
    return PodTemplate(
        spec,
        namespace=meta.namespace or "default",
        labels=meta.labels,
        annotations=meta.annotations,
        owner=meta.controller,
        run_time=run_time_of(meta.annotations, where, field),
        gpu_share=share,
        dumped=meta.dumped,
        where=where,
        local_volumes=local,
    )
