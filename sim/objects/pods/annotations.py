"""Warnings about the simulator's own annotations, when they are misspelt or misplaced."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal

from sim.objects.decoding import suggestion
from sim.objects.meta import ALL_AT_ONCE, CLUSTER, GPU_SHARE, POOL, PRICE, RECORDED, RUN_TIME

Holder = Literal["pod", "pod template", "job", "job template", "node", "other"]

GPU_FRACTION = "gpu-fraction"  # This is how KAI and Run:ai ask for a share of one GPU.
UNREAD_SHARES = {
    "gpu-memory": f"the pod uses no GPU; give its share as {GPU_FRACTION}",
    "gpu-fraction-num-devices": "the pod gets its share of one GPU only",
}
_PREFIX = "schedsim.io/"
_READ_ON: dict[str, tuple[tuple[Holder, ...], str]] = {
    RUN_TIME: (("pod", "pod template", "job", "job template"), "a job, a pod or a pod template"),
    GPU_SHARE: (("pod", "pod template"), "a pod or a pod template"),
    ALL_AT_ONCE: (("job", "job template"), "a job"),
    CLUSTER: (("pod", "job", "node", "other"), "the object itself, not in a template"),
    POOL: (("node",), "a Node"),
    PRICE: (("node",), "a Node"),
}


@lru_cache(1024)  # A dump's objects have few distinct sets of keys.
def unread_annotations(keys: tuple[str, ...], holder: Holder) -> tuple[str, ...]:
    """Return a warning for each key that asks for something, but is not read on this holder."""
    warnings = []
    for key in keys:
        if key in _READ_ON:
            holders, right_place = _READ_ON[key]
            if holder not in holders:
                warnings.append(
                    f"the annotation {key} is ignored here: it belongs on {right_place}"
                )
        elif key in UNREAD_SHARES and holder.startswith("pod"):
            warnings.append(f"the annotation {key} is not modelled: {UNREAD_SHARES[key]}")
        elif key.startswith(_PREFIX) and key != RECORDED:
            names = (each.removeprefix(_PREFIX) for each in _READ_ON)
            hint = suggestion(key.removeprefix(_PREFIX)[:80], names)
            warnings.append(f"unknown annotation {key[:80]} is ignored{hint}")
    return tuple(warnings)
