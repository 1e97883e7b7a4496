"""The `schedsim snapshot` and `schedsim record` commands, which read a live cluster."""

from __future__ import annotations

import signal
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sim.cli.exit_status import CommandFailedError
from sim.cli.output import note
from sim.objects.errors import InputError

if TYPE_CHECKING:
    from sim.live.api import Api

File = Annotated[
    str, Option("--output", "-o", metavar="FILE", help="Where to write.", show_default=False)
]
Kubeconfig = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="Without it: $KUBECONFIG, ~/.kube/config, or in a pod its service account.",
    ),
]
Context = Annotated[str | None, Option(metavar="NAME", help="Without it: the current one.")]


def snapshot(output: File, kubeconfig: Kubeconfig = None, context: Context = None) -> None:
    """Save what scheduling reads of a live cluster, as a dump. It only lists."""
    api = _connect(kubeconfig, context)
    from sim.live import snapshot as live

    count = live.snapshot(api, output, lambda text: note(f"warning: {text}"))
    note(f"Saved {count:,} objects to {output}.")


def record(
    output: File,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    duration: Annotated[
        str | None,
        Option("--duration", metavar="DURATION", help="Such as 8h. Without it: until Ctrl-C."),
    ] = None,
) -> None:
    """Record a live cluster, for `run` and `audit`. It only lists and watches."""
    from sim.objects.decoding import decode
    from sim.objects.values.duration import SECOND, Duration

    seconds = None if duration is None else decode(duration, Duration, "--duration") / SECOND
    api = _connect(kubeconfig, context)
    from sim.live import recorder

    changes, loss = recorder.record(api, output, seconds, note)
    note(f"Recorded {changes:,} changes to {output}.")
    if loss:
        raise CommandFailedError(loss)


def end_as_on_ctrl_c() -> None:
    """Let the signals that end a process finish a recording, and remove temporary files."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.default_int_handler)
    # Windows has no SIGHUP, and under `nohup` it is meant to be ignored.
    hangup = getattr(signal, "SIGHUP", None)
    if hangup and signal.getsignal(hangup) != signal.SIG_IGN:
        signal.signal(hangup, signal.default_int_handler)


def _connect(kubeconfig: str | None, context: str | None) -> Api:
    if not find_spec("kubernetes"):
        text = "run pip install '.[live]' in schedsim's source folder"
        raise InputError(f"this needs the Kubernetes client: {text}")
    from sim.live.api import Api

    end_as_on_ctrl_c()
    return Api(kubeconfig, context)
