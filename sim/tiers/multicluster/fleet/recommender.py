"""A client for the attribute-based VM size recommender.

It follows the wire format of Fleet's `pkg/clients/azure/compute/`.
"""

from __future__ import annotations

import os
import uuid
from typing import Any
from urllib.parse import quote

import httpx

from sim.engine.plugins import HubPlugin
from sim.objects.errors import InputError
from sim.tiers.multicluster.fleet.capacity import CapacityQuery, bad_status, outage

_TENANT = "AZURE_TENANT_ID"


class Recommender(HubPlugin):
    """Put this among `plugins` to have Fleet ask the service at `address` about VM capacity.

    `tenant` defaults to the environment variable AZURE_TENANT_ID. `timeout` is in real seconds.
    """

    live = True  # Its answers do not follow from the inputs, so its runs are never cached.

    def __init__(self, address: str, *, tenant: str | None = None, timeout: float = 60) -> None:
        try:
            url = httpx.URL(address)
        except (httpx.InvalidURL, TypeError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or {*"?#"} & {*str(address)}:
            raise InputError(
                "recommender: expected an address such as http://localhost:8421/compute"
            )
        tenant = tenant or os.environ.get(_TENANT, "")
        if not (tenant and tenant.isascii() and tenant.isprintable()):
            raise InputError(f"recommender: needs a tenant's ID: set {_TENANT}")
        if not timeout > 0:
            raise InputError("recommender: timeout: must be above 0")
        self._address, self._tenant, self._timeout = str(address).rstrip("/"), tenant, timeout

    def offers(self, query: CapacityQuery) -> bool:
        """Return whether the service recommends the size. Raise CycleError if it cannot say."""
        url = (
            f"{self._address}/subscriptions/{_segment(query.subscription)}"
            f"/providers/Microsoft.Compute/locations/{_segment(query.location)}"
            "/vmSizeRecommendations/vmAttributeBased/generate"
        )
        headers = {
            "Accept": "application/json",
            "Grpc-Metadata-subscriptionTenantID": self._tenant,
            "Grpc-Metadata-clientRequestID": str(uuid.uuid4()),
        }
        try:
            reply = httpx.post(url, json=_body(query), headers=headers, timeout=self._timeout)
        except httpx.TimeoutException:
            raise outage(query, f"gave no answer in {self._timeout:g} s") from None
        except httpx.HTTPError as error:
            raise outage(query, f"could not be reached: {error}") from None
        if not reply.is_success:
            raise bad_status(query, reply.status_code)
        try:
            return query.size.lower() in _regular_sizes(reply.json())
        except (ValueError, RecursionError):
            raise outage(query, "gave an answer that cannot be read") from None


def _segment(text: str) -> str:
    """Quote a label's value so that it stays one segment of a path, even if it is `..`."""
    return quote(text, safe="") if text.strip(".") else "%2E" * len(text)


def _body(query: CapacityQuery) -> dict[str, Any]:
    return {
        "subscription_id": query.subscription,
        "location": query.location,
        "regular_priority_profile": {
            "capacity_unit_type": "CAPACITY_UNIT_TYPE_VM_INSTANCE_COUNT",
            "target_capacity": query.target,
        },
        "recommendation_properties": {
            "restrictions_filter": "RESTRICTIONS_FILTER_QUOTA_AND_OFFER_RESTRICTIONS"
        },
        "resource_properties": {"vm_attributes": {"allowed_vm_sizes": [query.size]}},
    }


def _regular_sizes(reply: Any) -> list[str]:
    """Return the names of the regular-priority sizes in a reply, in lower case."""
    sizes = _field(reply, dict, "recommendedVmSizes", "recommended_vm_sizes")
    regular = _field(sizes, list, "regularVmSizes", "regular_vm_sizes")
    return [_field(each, str, "name").lower() for each in regular]


def _field(message: Any, kind: type, *spellings: str) -> Any:
    """Read a field under any of its spellings.

    As in protobuf's JSON, a field that is absent or null is empty.
    """
    if isinstance(message, dict):
        value = next((message[key] for key in spellings if message.get(key) is not None), kind())
        if isinstance(value, kind):
            return value
    raise ValueError(spellings[0])
