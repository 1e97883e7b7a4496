"""Records a cluster's state, and then every change to it, a line at a time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import IO

import msgspec

from sim.engine.limits import MAX_FILE_BYTES
from sim.inputs.recordings.lines import ADDED, FORMAT, HEADER, MODIFIED
from sim.live.api import Api, Object
from sim.live.following import Follower
from sim.live.output import output_to
from sim.live.snapshot import Listing, listings

Say = Callable[[str], None]


class _RecordingWriter:
    """Writes the lines of a recording, from any thread.

    Each line reaches the file at once, so a process that is killed loses no more than one.
    """

    def __init__(self, stream: IO[bytes], say: Say) -> None:
        self.changes = 0
        self._stream, self._say = stream, say
        self._lock = threading.RLock()
        self._warnings: list[str] = []
        self._open = False
        # Times are measured on the monotonic clock, since the wall clock may be set back.
        self._date, self._began = datetime.now(UTC), time.monotonic()

    def begin(self, state: list[Listing]) -> None:
        """Write the header and the first state, all with the same time."""
        self._date, self._began = datetime.now(UTC), time.monotonic()
        self._line(ADDED, self._header(self._warnings), self._date)
        for listing in state:
            for each in listing.objects:
                self._line(ADDED, each, self._date)
        self._open = True

    def write(self, verb: str, data: Object) -> None:
        with self._lock:
            self.changes += self._append(verb, data)
            if self._open and self._stream.tell() > MAX_FILE_BYTES:
                cut = f"`head -c {MAX_FILE_BYTES}` gives a part that opens"
                self.warn(f"the recording is now larger than schedsim reads; {cut}")

    def warn(self, text: str) -> None:
        """Show a warning once, and keep it in the recording."""
        with self._lock:
            if text not in self._warnings:
                self._warnings.append(text)
                self._say(f"warning: {text}")
                self._append(MODIFIED, self._header([text]))

    def end(self) -> None:
        """Write a last line, whose time tells how long the recording is."""
        with self._lock:
            self._append(MODIFIED, self._header([]))
            self._open = False

    def _append(self, verb: str, data: Object) -> bool:
        """Write a line if the recording is open, and return whether it is."""
        if self._open:
            self._line(verb, data, self._date + timedelta(seconds=time.monotonic() - self._began))
            self._stream.flush()
        return self._open

    def _line(self, verb: str, data: Object, date: datetime) -> None:
        line = {"time": f"{date:%Y-%m-%dT%H:%M:%S.%fZ}", "type": verb, "object": data}
        self._stream.write(msgspec.json.encode(line) + b"\n")

    def _header(self, warnings: list[str]) -> Object:
        return HEADER | {"format": FORMAT} | ({"warnings": warnings} if warnings else {})


def record(api: Api, path: str, seconds: float | None, say: Say) -> int:
    """Record for `seconds`, or until a KeyboardInterrupt. Return the number of changes."""
    stop, failures = threading.Event(), list[Exception]()

    def follow(follower: Follower) -> None:
        try:
            follower.follow(stop)
        except Exception as error:  # The main thread raises it. A full disk is one example.
            failures.append(error)
            stop.set()

    with output_to(path) as output:
        writer = _RecordingWriter(output.stream, say)
        state = listings(api, writer.warn)
        writer.begin(state)
        followers = [Follower(api, listing, writer.write, writer.warn) for listing in state]
        objects = sum(len(listing.objects) for listing in state)
        del state
        if earlier := output.keep_earlier():
            say(f"The earlier {path} is now {earlier.name}.")
        try:
            output.publish()
            for follower in followers:
                threading.Thread(target=follow, args=[follower], daemon=True).start()
            say(f"Recording {objects:,} objects to {path}. Ctrl-C ends it.")
            stop.wait(seconds)
        except KeyboardInterrupt:
            pass
        stop.set()
        writer.end()
        if failures:
            raise failures[0]
    return writer.changes
