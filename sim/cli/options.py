"""The arguments and options that several commands take."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class TieBreak(StrEnum):
    """The choices of `--tie-break`."""

    release = "release"
    random = "random"
    fixed = "fixed"
    by_name = "name"


class Victims(StrEnum):
    """The choices of `--victims`."""

    requeue = "requeue"
    lost = "lost"


Paths = Annotated[
    list[str],
    Argument(
        metavar="PATH...",
        help="Scenarios, manifests, folders, dumps, tables and recordings; - is standard input.",
        show_default=False,
    ),
]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Until = Annotated[
    str | None,
    Option(
        metavar="DURATION",
        help="Stop at this time, such as 90m or 7d. Without it, run until nothing more can happen.",
    ),
]
WarmUp = Annotated[
    str | None,
    Option(metavar="DURATION", help="Leave this much out of the results."),
]
Load = Annotated[
    float | None,
    Option(metavar="FACTOR", help="Scale replicas and resample rows."),
]
Traffic = Annotated[
    list[str] | None,
    Option(
        metavar="FACTOR|FILE|daily",
        help="Scale what HPAs measure, and let them act. If it is repeated, the values multiply.",
    ),
]
Repack = Annotated[bool, Option("--repack", help="Place a dump's pods anew on empty nodes.")]
Require = Annotated[
    list[str] | None,
    Option(metavar="RULE", help="Such as 'latency.p99<=60'. A miss gives exit status 1."),
]
PluginFiles = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="Run the plugins in this Python file."),
]
RecommenderAddress = Annotated[
    str | None,
    Option(
        "--recommender",
        metavar="URL",
        help="Ask this service about Fleet's VM capacity, as the tenant $AZURE_TENANT_ID.",
    ),
]
AllowPython = Annotated[
    bool,
    Option("--allow-python", help="Run the plugin files that the scenario names."),
]
SkipPlugins = Annotated[
    list[str] | None,
    Option(
        "--skip-plugin", metavar="NAME", help="Go on without a plugin that the configuration names."
    ),
]
Ties = Annotated[
    TieBreak | None,
    Option(
        "--tie-break",
        help="Among equal nodes: as the release does, at random, in a seeded order, or by name.",
    ),
]
Kubernetes = Annotated[
    str | None,
    Option(
        metavar="RELEASE",
        help="Decide as this release does, such as 1.36.",
    ),
]
VictimFate = Annotated[
    Victims | None,
    Option("--victims", help="What becomes of a trace's evicted pods."),
]
Folder = Annotated[
    Path | None,
    Option("--output", "-o", metavar="DIR", help="Save the results and report.html."),
]
Json = Annotated[bool, Option("--json", help="Print JSON alone.")]
Seeds = Annotated[int | None, Option(metavar="N", help="Run with the seeds 0 to N-1.")]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="Local processes. Without it, all cores."),
]
Dask = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
]
Cache = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keep finished runs here, and not in your cache folder."),
]
NoCache = Annotated[bool, Option("--no-cache", help="Neither reuse runs nor keep them.")]
