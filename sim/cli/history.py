"""The `schedsim history` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from sim.cli.exit_status import CommandFailedError
from sim.cli.output import note, progress_bar
from sim.cli.record import File, end_as_on_ctrl_c
from sim.objects.errors import InputError

_GO_ON = "The same command goes on from here."


def _option(name: str, metavar: str, text: str, variable: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, envvar=variable, show_default=False)


def history(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="Prometheus, Thanos or Mimir, with any prefix.")
    ],
    output: File,
    since: Annotated[str | None, _option("--since", "DURATION", "Such as 30d.")] = None,
    start: Annotated[str | None, _option("--start", "TIME", "Such as 2026-01-01, in UTC.")] = None,
    end: Annotated[str | None, _option("--end", "TIME", "Without it: now.")] = None,
    dump: Annotated[
        list[str] | None, _option("--dump", "FILE", "Pods take their rules from their owners here.")
    ] = None,
    selector: Annotated[str, _option("--selector", "MATCHERS", "Such as cluster=prod.")] = "",
    no_usage: Annotated[bool, typer.Option("--no-usage", help="Leave real use out.")] = False,
    token: Annotated[
        str | None, _option("--token", "TOKEN", "A bearer token.", "SCHEDSIM_TOKEN")
    ] = None,
    token_file: Annotated[Path | None, _option("--token-file", "FILE", "It has a token.")] = None,
    user: Annotated[str | None, _option("--user", "NAME", "For basic authentication.")] = None,
    password: Annotated[
        str | None, _option("--password", "TEXT", "The user's.", "SCHEDSIM_PASSWORD")
    ] = None,
    tenant: Annotated[str | None, _option("--tenant", "NAME", "Of Mimir or Thanos.")] = None,
    header: Annotated[
        list[str] | None, _option("--header", "'NAME: VALUE'", "One more HTTP header.")
    ] = None,
    ca_file: Annotated[Path | None, _option("--ca-file", "FILE", "A private CA, as PEM.")] = None,
) -> None:
    """Write the history that a cluster's Prometheus holds as a recording. It only queries."""
    from sim.live.prometheus import importing
    from sim.live.prometheus.client import ServerError

    end_as_on_ctrl_c()
    try:
        with progress_bar("Importing") as progress:
            written = importing.history(
                url,
                output,
                since=since,
                start=start,
                end=end,
                dump=dump,
                selector=selector,
                usage=not no_usage,
                token=_read_token(token_file) if token_file else token,
                user=user,
                password=password,
                tenant=tenant,
                headers=dict(each.partition(":")[::2] for each in header or ()),
                ca_file=ca_file,
                progress=progress,
                say=note,
            )
    except ServerError as error:
        raise CommandFailedError(f"{error}. {_GO_ON}") from None
    except KeyboardInterrupt:
        note(_GO_ON)
        raise
    for text in written.warnings:
        note(f"warning: {text}")
    note(f"Wrote {output}: {written}")


def _read_token(path: Path) -> str:
    try:
        return path.expanduser().read_text("utf-8-sig", errors="replace")
    except OSError as error:
        # The name is left out, since it may be a token that was given in the wrong place.
        raise InputError(f"--token-file: cannot be read: {error.strerror}") from None
