"""The `schedsim compare` command."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from sim.cli.option_groups import ExperimentOptions, SweepOptions
from sim.cli.options import Folder, Json, Seeds
from sim.cli.output import check_output, console, note, print_json, progress_bar, then_saving
from sim.objects.errors import InputError, PluginError

Shared = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[PATH]...",
        help="What all variants share: scenarios, manifests, folders, dumps, tables and recordings;"
        " - is standard input.",
        show_default=False,
    ),
]
Variants = Annotated[
    list[str] | None,
    typer.Option(
        "--variant",
        metavar="NAME=FILE",
        help="Repeat it; the first is the baseline. NAME= changes nothing, and NAME alone is one"
        " of the scenario's. Without it, all of the scenario's.",
    ),
]
Grid = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FIELD=A,B", help="A variant for each value, as in pools.general.nodes=6,8,10."
    ),
]
Metrics = Annotated[
    list[str] | None,
    typer.Option("--metric", metavar="PATH", help="Compare only these, such as latency.p99."),
]
Split = Annotated[
    str | None,
    typer.Option(metavar="GROUP", help="Split the metrics by queue, namespace, priority or size."),
]


def compare(
    paths: Shared = None,
    variant: Variants = None,
    grid: Grid = None,
    metric: Metrics = None,
    by: Split = None,
    seeds: Seeds = 10,
    *,
    sweep: SweepOptions,
    options: ExperimentOptions,
    output: Folder = None,
    as_json: Json = False,
) -> None:
    """Run variants on the same arrivals, and say which differences are beyond noise."""
    from sim.results.report.console import show
    from sim.studies.compare import study
    from sim.studies.compare.page import overview
    from sim.studies.compare.record import holds_comparison

    assert seeds is not None
    check_output(output, "comparison", holds_comparison)
    with progress_bar("Comparing") as progress:
        comparison = study.compare(
            *paths or (),
            variants=_variants(variant) if variant else None,
            grid=_grid(grid or []),
            metrics=metric,
            seeds=seeds,
            by=by,
            **options,
            **sweep,
            progress=progress,
        )
    summary = comparison.summary()
    with then_saving(comparison.save, output):
        if as_json:
            print_json(summary)
        else:
            show(*overview(summary), console())
    for run in summary["runs"]:
        if run["error"] is not None:
            raise PluginError(f"variant {run['variant']}, seed {run['seed']}: {run['error']}")


def _variants(given: list[str]) -> dict[str, Any]:
    """Read each `--variant`, which is `NAME=FILE`, `NAME=` or `NAME`."""
    from sim.studies.compare.variants import OF_SCENARIO

    variants: dict[str, Any] = {}
    for text in given:
        name, equals, file = text.partition("=")
        if name in variants:
            raise InputError(f"--variant {name}: is given twice; a folder can hold several files")
        variants[name] = (file or None) if equals else OF_SCENARIO
    return variants


def _grid(given: list[str]) -> dict[str, list[Any]]:
    """Read each `--grid FIELD=A,B`, with the values as YAML."""
    from sim.inputs.files.yaml_text import parse_yaml

    grid: dict[str, list[Any]] = {}
    for text in given:
        field, equals, values = (part.strip() for part in text.partition("="))
        if not equals or field in grid:
            raise InputError(f"--grid {text}: give each field once, as in load=1,1.2,1.5")
        listed = values.replace(",", ", ")
        grid[field] = parse_yaml(
            f"values: [{listed}]", f"--grid {field}", lambda text, _: note(text)
        )[0]["values"]
    return grid
