"""Writes the short forms `devices` and `within` into the pod templates of rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from msgspec.structs import replace

from sim.engine.rows import PodRows
from sim.objects.decoding import Labels
from sim.objects.pods.podspec import PodResourceClaim, PodTemplate
from sim.util.arrays import Ints

# A template carries this until the level is put in the words of Kueue or Volcano.
WITHIN = "schedsim.io/within"
MOST_DEVICES = 32  # Kubernetes allows no more in one claim.
_CLAIM_TEMPLATE = ".devices.schedsim.io"


def with_devices(rows: PodRows, counts: Mapping[str, Ints]) -> PodRows:
    """Give each row's pods a claim for the row's number of devices of each class."""
    for device_class, of_row in counts.items():
        rows = rows.with_templates(of_row, partial(_with_claim, device_class))
    return rows


def _with_claim(device_class: str, template: PodTemplate, count: int) -> PodTemplate:
    if count <= 0:
        return template
    claim = PodResourceClaim(
        name=device_class.replace(".", "-"),
        resource_claim_template_name=f"{count}.{device_class}{_CLAIM_TEMPLATE}",
    )
    spec = template.spec
    return template.with_spec(replace(spec, resource_claims=(*spec.resource_claims, claim)))


def claimed_devices(template: PodTemplate) -> Iterator[tuple[str, str, int]]:
    """Yield the name, class and count of each claim template that `with_devices` referred to."""
    for claim in template.spec.resource_claims:
        if (name := claim.resource_claim_template_name or "").endswith(_CLAIM_TEMPLATE):
            count, _, device_class = name.removesuffix(_CLAIM_TEMPLATE).partition(".")
            if count.isdecimal():
                yield name, device_class, int(count)


def with_level(template: PodTemplate, level: str) -> PodTemplate:
    """Ask for one domain of a level, unless the template already asks for a level."""
    if not level:
        return template
    return dataclasses.replace(template, annotations=Labels({WITHIN: level} | template.annotations))


def with_levels(rows: PodRows, within: str | Mapping[str, int]) -> PodRows:
    """Ask for one level for all rows, or for the first level whose most pods a row is within."""
    if not within:
        return rows
    most_pods = {within: 2**62} if isinstance(within, str) else within
    levels = [*sorted(most_pods, key=most_pods.__getitem__), ""]
    positions = np.searchsorted(sorted(most_pods.values()), rows.pods)
    return rows.with_templates(positions, lambda template, at: with_level(template, levels[at]))
