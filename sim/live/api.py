"""Reads from a Kubernetes API server, through GET requests alone."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import msgspec
import urllib3
from kubernetes import client, config

from sim.inputs.documents.manifests import metadata, section
from sim.live.configurations import pruned_config_map
from sim.live.credentials import Credentials
from sim.live.kinds import wanted_kinds
from sim.live.pruning import pruned

Object = dict[str, Any]

_PAGE_SIZE = 500
# The server ends a watch after so long, and so a dead connection is soon noticed.
_WATCH_SECONDS = 60
READ_TIMEOUT = _WATCH_SECONDS + 15
_TIMEOUTS = (10, READ_TIMEOUT)
_TRIES = 4
_TRIES_WHEN_TOLD_TO_WAIT = 11  # client-go tries as often.
_LONGEST_WAIT = 600


class ApiError(Exception):
    """A request that the server refused or, with status 0, a connection that failed."""

    def __init__(self, status: int, message: str, retry_after: float = 0) -> None:
        """`retry_after` is the number of seconds that the server has asked us to wait."""
        super().__init__(message)
        self.status = status
        self.retry_after = min(retry_after, _LONGEST_WAIT)

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed if it is tried again."""
        return self.status in (0, HTTPStatus.TOO_MANY_REQUESTS) or self.status >= 500

    @property
    def expired(self) -> bool:
        """Whether the server no longer has the resource version asked for, or never had it."""
        return self.status == HTTPStatus.GONE or "Too large resource version" in str(self)


@dataclass(frozen=True)
class Resource:
    """A kind that the server serves. `model` is the type that the simulator reads it as."""

    api_version: str
    kind: str
    plural: str
    model: Any
    only: str = ""  # If this is set, only the objects of this name are asked for.

    @property
    def name(self) -> str:
        """The name by which kubectl and RBAC know the resource, such as `jobs.batch`."""
        return f"{self.plural}.{self.api_version.rpartition('/')[0]}".rstrip(".")

    @property
    def path(self) -> str:
        return f"{_root(self.api_version)}/{self.plural}"

    @property
    def selector(self) -> dict[str, str]:
        return {"fieldSelector": f"metadata.name={self.only}"} if self.only else {}

    def prune(self, data: Object) -> Object:
        """Return the fields of an object that are saved."""
        if self.kind == CONFIG_MAPS.kind:
            return pruned_config_map(data)
        return pruned(data, self.api_version, self.kind, self.model)


CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", None)


class Api:
    """A read-only client for an API server."""

    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._credentials = Credentials(kubeconfig, context)
        self.server = self._credentials.server

    def release(self) -> str:
        """Return the server's release, such as 1.34, or no text if it does not say."""
        try:
            match = re.match(r"v(\d+\.\d+)\.", str(self._get("/version").get("gitVersion")))
        except ApiError:
            return ""
        return match[1] if match else ""

    def resources(self, warn: Callable[[str], None]) -> list[Resource]:
        """List the kinds that are both modelled and served, each in its preferred version."""
        wanted, resources = wanted_kinds(), []
        versions = ["v1"]
        for group in self._get("/apis").get("groups") or ():
            if any(name == group["name"] for name, _ in wanted):
                offered = [group.get("preferredVersion"), *group["versions"]]
                versions += [entry["groupVersion"] for entry in offered if entry]
        for version in dict.fromkeys(versions):
            try:
                served = self._get(_root(version)).get("resources") or ()
            except ApiError as error:
                if version == "v1":
                    raise
                warn(f"{version} is left out: {error}")
                continue
            for entry in served:
                key = version.rpartition("/")[0], entry["kind"]
                if "/" not in entry["name"] and key in wanted:
                    resources.append(
                        Resource(version, entry["kind"], entry["name"], wanted.pop(key))
                    )
        return resources

    def list_objects(self, resource: Resource) -> tuple[list[Object], str]:
        """Return all objects of a kind at one moment, and that moment's resource version.

        If the continue token expires between two pages, the listing starts again.
        """
        items: list[Object] = []
        continuation: dict[str, str] = {}
        restarts = 0
        while True:
            try:
                page = self._get(
                    resource.path, limit=_PAGE_SIZE, **resource.selector, **continuation
                )
            except ApiError as error:
                if not (error.expired and continuation) or restarts == _TRIES:
                    raise
                items, continuation, restarts = [], {}, restarts + 1
                continue
            items += map(resource.prune, page.get("items") or ())
            if not (token := metadata(page).get("continue")):
                return items, str(metadata(page).get("resourceVersion") or "")
            continuation = {"continue": token}

    def watch(
        self, resource: Resource, version: str, opened: Callable[[], None]
    ) -> Iterator[tuple[str, Object]]:
        """Yield the events after this resource version, until the server ends the watch.

        `opened` is called once the server has accepted the request.
        """
        query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true"}
        query |= resource.selector
        with self._open(resource.path, **query, timeoutSeconds=_WATCH_SECONDS) as response:
            opened()
            rest = b""
            while chunk := response.read1(2**16):
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(bytes.strip, lines):
                    event = msgspec.json.decode(line, type=_WatchEvent)
                    if event.type == "ERROR":
                        status = event.object
                        wait = section(status, "details").get("retryAfterSeconds") or 0
                        raise ApiError(
                            status.get("code", 500), status.get("message", "failed"), wait
                        )
                    yield event.type, event.object

    def _get(self, path: str, **query: Any) -> Object:
        """Fetch a JSON object, and try again after a transient failure."""
        tries = 0
        while True:
            try:
                with self._open(path, **query) as response:
                    return msgspec.json.decode(response.read(), type=dict[str, Any])
            except ApiError as error:
                tries += 1
                most = _TRIES_WHEN_TOLD_TO_WAIT if error.retry_after else _TRIES
                if not error.is_transient or tries >= most:
                    raise
                time.sleep(error.retry_after or 0.2 * tries)

    @contextmanager
    def _open(self, path: str, **query: Any) -> Iterator[Any]:
        """Send a GET request. Every failure, even while the body is read, becomes an ApiError."""
        try:
            response = self._send_renewing(path, query)
            try:
                if response.status != HTTPStatus.OK:
                    raise ApiError(response.status, _refusal(response), _retry_after(response))
                yield response
            finally:
                _close(response)
        except msgspec.DecodeError:
            raise ApiError(0, "the answer is cut short, or is not an API server's") from None
        except client.ApiException as error:
            raise ApiError(0, " ".join(str(error.reason).split())) from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(0, f"no connection: {error.__cause__ or error}") from None
        except config.ConfigException as error:  # The pod's token is read anew each minute.
            raise ApiError(0, str(error)) from None

    def _send_renewing(self, path: str, query: dict[str, Any]) -> Any:
        """Send a request, and send it once more if its credentials have been replaced."""
        credentials = self._credentials
        used = credentials.client
        try:
            response = _send(used, path, query)
        except client.ApiException:  # The client raises this if TLS fails.
            if not credentials.renew(used):
                raise
        else:
            if response.status != HTTPStatus.UNAUTHORIZED or not credentials.renew(used):
                return response
            _close(response)
        return _send(credentials.client, path, query)


class _WatchEvent(msgspec.Struct):
    type: str
    object: dict[str, Any]


class _Status(msgspec.Struct):
    message: str


def _send(sender: Any, path: str, query: dict[str, Any]) -> Any:
    headers = {"Accept": "application/json"}
    if token := sender.configuration.get_api_key_with_prefix("BearerToken"):
        # A token's file often ends in a newline, which no header may hold.
        headers["Authorization"] = " ".join(token.split())
    request = sender.param_serialize(
        "GET", path, query_params=list(query.items()), header_params=headers
    )
    return sender.call_api(*request, _request_timeout=_TIMEOUTS).response


def _close(response: Any) -> None:
    response.close()
    response.release_conn()


def _retry_after(response: Any) -> float:
    try:
        return urllib3.Retry().get_retry_after(response) or 0
    except urllib3.exceptions.InvalidHeader:
        return 0


def _refusal(response: Any) -> str:
    status_line = f"{response.status} {response.reason}"
    try:
        message = msgspec.json.decode(response.read(), type=_Status).message
    except msgspec.DecodeError:
        return status_line
    # Other messages name the user, and would be kept in recordings that get passed around.
    return f"{status_line}: {message}" if response.status >= 500 else status_line


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
