"""Following one kind: every change once, across dropped connections and expired versions."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

import msgspec

from sim.inputs.documents.manifests import metadata
from sim.inputs.recordings.lines import ADDED, DELETED, MODIFIED
from sim.live.api import Api, ApiError, Object
from sim.live.snapshot import Listing

_SHORT_PAUSE, _LONG_PAUSE = 0.05, 1.0  # seconds between watches
_PATIENCE = 30.0  # a server that is starting refuses for a while

Key = tuple[str | None, str]  # namespace and name


class Follower:
    def __init__(
        self,
        api: Api,
        listing: Listing,
        write: Callable[[str, Object], None],
        warn: Callable[[str], None],
    ) -> None:
        self._api, self._write, self._warn = api, write, warn
        self._resource, self._version = listing.resource, listing.version
        self._known = {_key(each): _stamp(each) for each in listing.objects}
        self._watched = False
        self._failing_since: float | None = None

    def follow(self, stop: threading.Event) -> None:
        expired, pause = False, 0.0
        while not stop.wait(pause):
            try:
                if expired:
                    self._list_again()
                    expired = False
                for verb, data in self._api.watched(self._resource, self._version, self._contact):
                    self._take(verb, data)
                pause = _SHORT_PAUSE
            except ApiError as error:
                expired = expired or error.expired
                pause = min(2 * pause + _SHORT_PAUSE, _LONG_PAUSE)
                if error.expired:
                    pause = _SHORT_PAUSE
                else:
                    self._failed(error)

    def _contact(self) -> None:
        self._watched, self._failing_since = True, None

    def _failed(self, error: ApiError) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        lasts = time.monotonic() - self._failing_since > _PATIENCE
        if not error.passes and (lasts or not self._watched):
            self._warn(f"{self._resource.name} cannot be watched: {error}")
        elif lasts:
            self._warn(f"the API server was out of reach for over {_PATIENCE:.0f} s")

    def _take(self, verb: str, data: Object) -> None:
        if verb == DELETED:
            if self._known.pop(_key(data), None):
                self._write(DELETED, self._resource.kept(data))
        elif verb != "BOOKMARK":
            self._put(self._resource.kept(data))
        self._version = metadata(data).get("resourceVersion") or self._version

    def _put(self, data: Object) -> bool:
        """Return whether it is news."""
        key, stamp = _key(data), _stamp(data)
        before, self._known[key] = self._known.get(key), stamp
        if before != stamp:
            self._write(MODIFIED if before else ADDED, data)
        return before != stamp

    def _list_again(self) -> None:
        """The server has forgotten the events, so write what they must have added up to."""
        objects, version = self._api.listed(self._resource)
        uids = {_key(each): _stamp(each)[0] for each in objects}
        gone = [key for key, (uid, _) in self._known.items() if uids.get(key, "") != uid]
        for namespace, name in gone:
            uid, _ = self._known.pop((namespace, name))
            meta = {"name": name, "namespace": namespace, "uid": uid}
            last = {"metadata": meta | {"resourceVersion": self._version}}
            self._write(DELETED, self._resource.kept(last))
        news = sum(map(self._put, sorted(objects, key=_age)))
        if (gone or news) and self._resource.kind == "Pod":
            self._warn("pods changed while the watch was broken: some times are late or lost")
        self._version = version


def _key(data: Object) -> Key:
    return metadata(data).get("namespace"), metadata(data)["name"]


def _stamp(data: Object) -> tuple[str | None, object]:
    """Its uid, and what tells its versions apart."""
    meta = metadata(data)
    if data["kind"] != "Node":
        return meta.get("uid"), meta.get("resourceVersion")
    # Kubelets' heartbeats change nothing that is kept, and would be most of a long recording.
    content = data | {"metadata": meta | {"resourceVersion": None}}
    return meta.get("uid"), hash(msgspec.json.encode(content, order="sorted"))


def _age(data: Object) -> tuple[int, str]:
    version = metadata(data).get("resourceVersion") or ""
    return len(version), version
