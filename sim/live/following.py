"""Watches one kind, and writes each change once, despite dropped or expired watches."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

import msgspec

from sim.inputs.documents.manifests import metadata
from sim.inputs.recordings.lines import ADDED, DELETED, MODIFIED
from sim.live.api import Api, ApiError, Object
from sim.live.snapshot import Listing

_SHORT_PAUSE, _LONG_PAUSE = 0.05, 1.0  # These are the seconds between two watches.
_GRACE_SECONDS = 30.0  # A server that is starting refuses requests for a while.

Key = tuple[str | None, str]  # A key holds a namespace and a name.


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
        self._failing_since: float | None = None

    def follow(self, stop: threading.Event) -> None:
        """Watch until `stop` is set. List the kind again if its resource version expires."""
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
                pause = _SHORT_PAUSE
            except ApiError as error:
                if error.expired:
                    expired, pause = True, _SHORT_PAUSE
                else:
                    pause = min(2 * pause + _SHORT_PAUSE, _LONG_PAUSE)
                    self._failed(error)

    def _watch_opened(self) -> None:
        self._ever_watched, self._failing_since = True, None

    def _failed(self, error: ApiError) -> None:
        """Warn of a failure that lasts, or of a refusal of the very first watch."""
        self._failing_since = self._failing_since or time.monotonic()
        lasts = time.monotonic() - self._failing_since > _GRACE_SECONDS
        if not error.is_transient and (lasts or not self._ever_watched):
            self._warn(f"{self._resource.name} cannot be watched: {error}")
        elif lasts:
            self._warn(f"the API server was out of reach for over {_GRACE_SECONDS:.0f} s")

    def _handle_event(self, verb: str, data: Object) -> None:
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
