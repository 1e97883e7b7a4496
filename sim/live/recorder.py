"""Records a cluster's state, and then every change to it, a line at a time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from typing import IO, NamedTuple

import msgspec

from sim.engine.limits import MAX_FILE_BYTES
from sim.inputs.recordings.lines import ADDED, ENDS_HERE, FORMAT, HEADER, MODIFIED
from sim.live.api import Api, Object
from sim.live.following import Follower, Outage
from sim.live.output import output_to
from sim.live.snapshot import Listing, listings
from sim.objects.values.duration import format_duration

Say = Callable[[str], None]
_SECONDS_TO_RESUME = 3.0


class Recorded(NamedTuple):
    """How a recording ended. `loss` says which watch was lost, if one was."""

    changes: int
    loss: str


class _RecordingWriter:
    """Writes the lines of a recording, from any thread.

    Each line reaches the file at once, so a process that is killed loses no more than one.
    """

    def __init__(self, say: Say) -> None:
        self.changes = 0
        self._say = say
        self._stream: IO[bytes] | None = None
        self._lock = threading.RLock()
        self._warnings: list[str] = []
        # Times are measured on the monotonic clock, since the wall clock may be set back.
        self._date, self._began = datetime.now(UTC), time.monotonic()
        self._last_change = self._began

    def write_state(self, state: list[Listing], stream: IO[bytes]) -> None:
        """Write the header and the first state, all with the same time."""
        self._date, self._began = datetime.now(UTC), time.monotonic()
        self._last_change = self._began
        stream.write(self._line(ADDED, _header(self._warnings), self._began))
        for listing in state:
            stream.writelines(self._line(ADDED, each, self._began) for each in listing.objects)
        stream.flush()

    def append_to(self, stream: IO[bytes]) -> None:
        """Write all later lines to this stream."""
        self._stream = stream

    def write(self, verb: str, data: Object) -> None:
        with self._lock:
            if self._stream:
                self.changes, self._last_change = self.changes + 1, time.monotonic()
                self._append(verb, data, self._last_change)
                if self._stream.tell() > MAX_FILE_BYTES:
                    cut = f"`head -c {MAX_FILE_BYTES}` gives a part that opens"
                    self.warn(f"the recording is now larger than schedsim reads; {cut}")

    def warn(self, text: str) -> None:
        """Show a warning once, and keep it in the recording."""
        with self._lock:
            if text not in self._warnings:
                self._warnings.append(text)
                self._say(f"warning: {text}")
                # A warning of an outage must not make the recording seem to cover that time.
                self._append(MODIFIED, _header([text]), self._last_change)

    def end(self, outage: Outage | None, cut: bool) -> str:
        """Write a last line, whose time tells how long the recording is, and describe the outage.

        With `cut`, the recording ends where the outage began.
        """
        with self._lock:
            last, when, loss = _header([]), time.monotonic(), ""
            if outage:
                since = max(outage.since, self._began)
                after = format_duration(since - self._began)
                loss = f"the watch of {outage.resource} was lost after {after} ({outage.cause})"
                loss += (
                    ", so the recording ends there"
                    if cut
                    else ", so later changes to them are missing"
                )
                last = _header([loss])
                if cut:
                    last, when = last | {ENDS_HERE: True}, since
            try:
                self._append(MODIFIED, last, when)
            finally:
                self._stream = None
            return loss

    def _append(self, verb: str, data: Object, when: float) -> None:
        if self._stream:
            self._stream.write(self._line(verb, data, when))
            self._stream.flush()

    def _line(self, verb: str, data: Object, when: float) -> bytes:
        date = self._date + timedelta(seconds=when - self._began)
        line = {"time": f"{date:%Y-%m-%dT%H:%M:%S.%fZ}", "type": verb, "object": data}
        return msgspec.json.encode(line) + b"\n"


def _header(warnings: list[str]) -> Object:
    return HEADER | {"format": FORMAT} | ({"warnings": warnings} if warnings else {})


def record(api: Api, path: str, seconds: float | None, say: Say) -> Recorded:
    """Record for `seconds`, until a KeyboardInterrupt, or until the pods' watch is given up."""
    stop, failures = threading.Event(), list[Exception]()

    def follow(follower: Follower) -> None:
        try:
            follower.follow(stop)
        except Exception as error:  # The main thread raises it. A full disk is one example.
            failures.append(error)
            stop.set()

    with output_to(path) as output, ExitStack() as files:
        writer = _RecordingWriter(say)
        state = listings(api, writer.warn)
        writer.write_state(state, output.stream)
        followers = [Follower(api, listing, writer.write, writer.warn) for listing in state]
        objects = sum(len(listing.objects) for listing in state)
        del state
        if earlier := output.keep_earlier():
            say(f"The earlier {path} is now {earlier.name}.")
        with suppress(KeyboardInterrupt):
            output.publish()
            writer.append_to(files.enter_context(output.target.open("ab")))
            for follower in followers:
                threading.Thread(target=follow, args=[follower], daemon=True).start()
            say(f"Recording {objects:,} objects to {path}. Ctrl-C ends it.")
            stop.wait(seconds)
        with suppress(KeyboardInterrupt):
            _let_watches_resume(followers, stop)
        stop.set()
        loss = writer.end(*_worst_outage(followers))
        if failures:
            raise failures[0]
    return Recorded(writer.changes, loss)


def _let_watches_resume(followers: list[Follower], stop: threading.Event) -> None:
    """Wait a little for watches that have only just broken, since a resumed one loses nothing."""
    give_up = time.monotonic() + _SECONDS_TO_RESUME
    while any(each.outage for each in followers) and time.monotonic() < give_up:
        if stop.wait(0.05):
            return


def _worst_outage(followers: list[Follower]) -> tuple[Outage | None, bool]:
    """Return the outage of an essential watch and True, or else the oldest outage and False."""
    broken = [(outage, each.essential) for each in followers if (outage := each.outage)]
    return min(broken, key=lambda pair: (not pair[1], pair[0].since), default=(None, False))
