"""Recognises what kubectl and Helm print besides objects, which `>` and `2>&1` save with them."""

from __future__ import annotations

import re

from sim.inputs.input_warnings import Warn
from sim.objects.errors import InputError

_LOG_START, _LOG_END = "\n==== START logs for ", "==== END logs for "
_NOTICE = r"Warning: |WARNING: |Pulled: |Digest: |No resources found|Flag --\S+ has been deprecated"
_LOG_LINE = r"[IWE]\d{4} \d\d:\d\d:\d\d\.\d+ |\w+\.go:\d+: "
_FAILURE = r"Error from server|[Ee]rror: |Unable to connect to the server|The connection to the "
# The pattern starts with a newline, which is far quicker to search for than the start of a line.
_MESSAGE = re.compile(rf"\n(?:{_NOTICE}|{_LOG_LINE}|(?P<failure>{_FAILURE}))[^\n]*")
_DUMP = "give the output of `kubectl get nodes,pods -A -o json`, or of `schedsim snapshot`"
_FOR_READING = {
    r"Name: {2,}\S+\s*\n(Namespace|Roles|Labels|Priority): {2,}": ("`kubectl describe`", _DUMP),
    r"(NAMESPACE {2,})?NAME {2,}[A-Z(), %-]*\b(AGE|STATUS|READY|CPU\(cores\))[^,;|\t\n]*\n": (
        "kubectl's table",
        _DUMP,
    ),
    r"NAME: \S+\s*\nLAST DEPLOYED: ": (
        "Helm's status of a release",
        "give the output of `helm template` or `helm get manifest`",
    ),
}


def without_messages(text: str, source: str = "", warn: Warn | None = None) -> str:
    """Blank the tools' warnings and errors, and the logs of `kubectl cluster-info dump`.

    Every other line keeps its number.
    """
    failures = []

    def blank(message: re.Match[str]) -> str:
        if message["failure"]:
            failures.append(message.start())
        return "\n"

    text = _without_logs("\n" + text)
    kept = _MESSAGE.sub(blank, text)[1:]
    if failures and warn:
        line = text.count("\n", 0, failures[0]) + 1
        problem = (
            "the command that wrote this file reported an error, so objects may be missing: mend"
            " that error and write the file again"
        )
        warn(problem, f"{source}: line {line}")
    return kept


def refuse_text_for_reading(head: str, source: str) -> None:
    """Raise InputError if a file starts like output that is meant for people, and not programs."""
    for pattern, (what, remedy) in _FOR_READING.items():
        if re.match(pattern, head.lstrip()):
            what = f"{what} output" if what.endswith("`") else what
            raise InputError(f"{source}: this is {what}, which lacks the full objects; {remedy}")


def _without_logs(text: str) -> str:
    kept, position = [], 0
    while (start := text.find(_LOG_START, position)) >= 0:
        # A log need not end with a newline, so its closing mark may not start a line.
        end = text.find(_LOG_END, start)
        end = text.find("\n", end) if end >= 0 else -1
        end = len(text) if end < 0 else end
        kept += [text[position:start], "\n" * text.count("\n", start, end)]
        position = end
    return "".join([*kept, text[position:]])
