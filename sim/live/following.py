"""Watches one kind, and writes each change once, despite dropped or expired watches."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

import msgspec

from sim.inputs.documents.manifests import metadata
from sim.inputs.recordings.lines import ADDED, DELETED, MODIFIED
from sim.live.api import READ_TIMEOUT, Api, ApiError, Object
from sim.live.snapshot import Listing

_SHORT_PAUSE, _LONG_PAUSE = 0.05, 1.0  # These are the seconds between two watches.
_GRACE_SECONDS = 30.0  # A server that is starting refuses requests for a while.
# A watch is given up after so many seconds of refusals, or of any failures.
_LONGEST_REFUSAL, _LONGEST_OUTAGE = 60.0, 3600.0

Key = tuple[str | None, str]  # A key holds a namespace and a name.


class Outage(NamedTuple):
    """A watch that is broken now. `since` is on the monotonic clock."""

    resource: str
    since: float
    cause: str


class Follower:
    """Continues from a listing of one kind, and passes each later change to `write`."""

    def __init__(
        self,
        api: Api,
        listing: Listing,
        write: Callable[[str, Object], None],
        warn: Callable[[str], None],
    ) -> None:
        self._api, self._write, self._warn = api, write, warn
        self._resource, self._version = listing.resource, listing.version
        self._known = {_key(each): _uid_and_version(each) for each in listing.objects}
        self._ever_watched = False
        self._last_heard = time.monotonic()
        self._is_open = False
        self._refused_since: float | None = None
        self.outage: Outage | None = None
        # A recording means nothing without these, and so ends if their watch is given up.
        self.essential = self._resource.kind == "Pod"

    def follow(self, stop: threading.Event) -> None:
        """Watch until `stop` is set, and set it if an essential watch is lost for good.

        List the kind again if its resource version expires.
        """
        expired, pause = False, 0.0
        while not stop.wait(pause):
            try:
                if expired:
                    self._list_again()
                    expired = False
                for verb, data in self._api.watch(
                    self._resource, self._version, self._watch_opened
                ):
                    self._handle_event(verb, data)
                pause, self._last_heard = _SHORT_PAUSE, time.monotonic()
            except ApiError as error:
                if error.expired:
                    expired, pause = True, _SHORT_PAUSE
                else:
                    pause = min(2 * pause + _SHORT_PAUSE, _LONG_PAUSE)
                    if self._failed(error) and self.essential:
                        stop.set()
                pause = max(pause, error.retry_after)
            self._is_open = False

    def _watch_opened(self) -> None:
        self._ever_watched = self._is_open = True
        self._last_heard = time.monotonic()
        self.outage = self._refused_since = None

    def _failed(self, error: ApiError) -> bool:
        """Note a failure, warn of one that lasts, and return whether it is time to give up."""
        now, name = time.monotonic(), self._resource.name
        # A watch that timed out may have been dead ever since the server was last heard.
        broke_now = self._is_open and now - self._last_heard < READ_TIMEOUT
        since = self.outage.since if self.outage else now if broke_now else self._last_heard
        self._refused_since = None if error.is_transient else self._refused_since or now
        lasts = now - since > _GRACE_SECONDS
        if not error.is_transient and (lasts or not self._ever_watched):
            self._warn(f"{name} cannot be watched: {error}")
        elif lasts:
            self._warn(f"the API server was out of reach for over {_GRACE_SECONDS:.0f} s")
        # A kind that was uninstalled, or that the role never let us watch, has not been lost.
        never_had = not (self._ever_watched or error.is_transient)
        if self.essential or not (never_had or error.status == HTTPStatus.NOT_FOUND):
            self.outage = Outage(name, since, str(error))
        else:
            self.outage = None
        refused_for = now - (self._refused_since or now)
        return refused_for > _LONGEST_REFUSAL or now - since > _LONGEST_OUTAGE

    def _handle_event(self, verb: str, data: Object) -> None:
        self._last_heard = time.monotonic()
        if verb == DELETED:
            if self._known.pop(_key(data), None):
                self._write(DELETED, self._resource.prune(data))
        elif verb != "BOOKMARK":
            self._write_if_changed(self._resource.prune(data))
        self._version = metadata(data).get("resourceVersion") or self._version

    def _write_if_changed(self, data: Object) -> bool:
        """Write an object unless this version is known, and return whether it was written."""
        key, current = _key(data), _uid_and_version(data)
        before, self._known[key] = self._known.get(key), current
        if before != current:
            self._write(MODIFIED if before else ADDED, data)
        return before != current

    def _list_again(self) -> None:
        """List the kind and write the differences, since the server has forgotten the events."""
        objects, version = self._api.list_objects(self._resource)
        uids = {_key(each): _uid_and_version(each)[0] for each in objects}
        gone = [key for key, (uid, _) in self._known.items() if uids.get(key, "") != uid]
        for namespace, name in gone:
            uid, _ = self._known.pop((namespace, name))
            meta = {"name": name, "namespace": namespace, "uid": uid}
            last = {"metadata": meta | {"resourceVersion": self._version}}
            self._write(DELETED, self._resource.prune(last))
        changed = sum(map(self._write_if_changed, sorted(objects, key=_version_order)))
        if (gone or changed) and self._resource.kind == "Pod":
            self._warn("pods changed while the watch was broken: some times are late or lost")
        self._version = version


def _key(data: Object) -> Key:
    return metadata(data).get("namespace"), metadata(data)["name"]


def _uid_and_version(data: Object) -> tuple[str | None, object]:
    """Return an object's uid, and a value that tells its versions apart."""
    meta = metadata(data)
    if data["kind"] != "Node":
        return meta.get("uid"), meta.get("resourceVersion")
    # Kubelets' heartbeats change nothing that is kept, and would be most of a long recording.
    content = data | {"metadata": meta | {"resourceVersion": None}}
    return meta.get("uid"), hash(msgspec.json.encode(content, order="sorted"))


def _version_order(data: Object) -> tuple[int, str]:
    """Return a key that sorts numeric resource versions as numbers."""
    version = metadata(data).get("resourceVersion") or ""
    return len(version), version
