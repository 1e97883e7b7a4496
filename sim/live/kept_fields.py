"""Lists what is saved although no type names it: annotations, and texts in operators' objects."""

from __future__ import annotations

import re
from typing import Any

from sim.inputs.documents.applying import RESTARTED
from sim.inputs.documents.cluster_autoscaler import command_line, is_autoscaler
from sim.objects.pods.annotations import GPU_FRACTION, UNREAD_SHARES
from sim.objects.storage.kinds import BIND_COMPLETED, SELECTED_NODE
from sim.objects.validation.unmodelled import EXCLUSIVE_TOPOLOGY, NAMESPACE_RULES
from sim.tiers.autoscaler.flags import has_no_effect, is_modelled, named_values
from sim.tiers.registry import TIERS

_ANNOTATIONS = frozenset(
    {
        BIND_COMPLETED,
        GPU_FRACTION,
        RESTARTED,
        SELECTED_NODE,
        *UNREAD_SHARES,
        *EXCLUSIVE_TOPOLOGY,
        *NAMESPACE_RULES,
        *(key for tier in TIERS for key in tier.annotations),
        "batch.kubernetes.io/job-completion-index",
        "controller.kubernetes.io/pod-deletion-cost",
        "deprecated.daemonset.template.generation",
        "kubernetes.io/config.mirror",
        "meta.helm.sh/release-name",
        "storageclass.kubernetes.io/is-default-class",
        "volume.beta.kubernetes.io/storage-class",
    }
)
_ANNOTATION_PREFIXES = ("schedsim.io/", *(key for key in _ANNOTATIONS if key.endswith("/")))

# The texts of these fields are names, or words of a fixed list.
_TEXT_FIELDS = frozenset(
    "additionalLabelSelectors apiVersion currentPodHash currentRevision groupName image "  # noqa: SIM905
    "jobDeploymentStatus kind managedBy mode name path phase podManagementPolicy podUpdatePolicy "
    "priorityClass priorityClassName queue queueName runtimeClassName schedulerName stableRS "
    "batchScheduler scaleDown startupPolicyOrder state status submissionMode type "
    "updateRevision".split()
)
# These keys of `sparkConf` say where Spark's pods go.
_SPARK_SETTING = re.compile(r"spark\.kubernetes\.(\w+\.)?(node\.selector|label)\.|.*\.gpu\.vendor$")
# This matches an amount, a share, a duration, a switch or a time, whatever its field is called.
_MEASURE = re.compile(
    r"-?\d{1,12}(\.\d+)?([kmgtp]i?b?|[bsh%])?|true|false|\d{4}-\d\d-\d\dT[\d:.]+Z", re.IGNORECASE
)
_FLAG = re.compile(r"[a-z][a-z-]{0,60}")
_PRIVATE = re.compile(r"passw|passphrase|secret|token|credential|[._-]key$", re.IGNORECASE)
_NEVER_READ = frozenset(
    "args arguments binaryData command data env envFrom envVars hadoopConf stringData".split()  # noqa: SIM905
)


def is_kept_annotation(key: str) -> bool:
    return key in _ANNOTATIONS or key.startswith(_ANNOTATION_PREFIXES)


def is_private(field: str) -> bool:
    """Tell whether nothing in an untyped field may be saved. Even a number can be a password."""
    return field in _NEVER_READ or bool(_PRIVATE.search(field))


def is_kept_text(field: str, text: str) -> bool:
    """Tell whether an untyped field's text is saved. Any other may be private."""
    return field in _TEXT_FIELDS or bool(_MEASURE.fullmatch(text) or _SPARK_SETTING.match(field))


def kept_command(container: dict[str, Any]) -> list[str]:
    """Keep Cluster Autoscaler's modelled flags, and the names of those that get a warning."""
    flags = named_values(command_line(container)) if is_autoscaler(container) else ()
    return [
        f"--{name}={value if is_modelled(name) else ''}"
        for name, value in flags
        if _FLAG.fullmatch(name) and not has_no_effect(name)
    ]


def kept_arguments(given: Any) -> Any:
    """Keep a Volcano plugin's numbers, switches and lists of resources, and the others' names."""
    if not isinstance(given, dict):
        return None

    def is_kept(key: str, value: Any) -> bool:
        plain = key.endswith(".resources") or _MEASURE.fullmatch(str(value))
        return bool(plain) and not is_private(key)

    return {key: value if is_kept(str(key), value) else "" for key, value in given.items()}


def kept_flags(container: dict[str, Any]) -> dict[str, list[str]]:
    """Return the `args` to save of a container that runs a tier's program."""
    for program in filter(None, (tier.program for tier in TIERS)):
        if flags := program.flags_of(container):
            return {"args": [f"--{name}={value}" for name, value in flags.items()]}
    return {}
