"""The `schedsim examples` command."""

from __future__ import annotations

from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from sim.objects.errors import InputError


def examples(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Copy them here.", show_default=False),
    ] = None,
) -> None:
    """List the bundled scenarios, or copy them to a folder."""
    import yaml

    files = {
        each.name: each.read_bytes()
        for each in resources.files("sim.scenarios").iterdir()
        if each.name.endswith((".yaml", ".csv"))
    }
    titles = {
        name: next(yaml.safe_load_all(text))["description"]
        for name, text in sorted(files.items())
        if b"\nkind: Scenario" in text
    }
    if folder:
        _copy(files, folder)
    width = max(map(len, titles))
    for name, title in titles.items():
        print(f"{name:{width}}  {title}")
    if folder:
        print(f"\nCopied. Try: schedsim run {folder / 'demo.yaml'}")
    else:
        print("\nCopy them to a folder with: schedsim examples DIR")


def _copy(files: dict[str, bytes], folder: Path) -> None:
    """Write the files, unless one of them would replace a file that differs."""
    try:
        for name, text in files.items():
            if (folder / name).exists() and (folder / name).read_bytes() != text:
                raise InputError(f"{folder / name}: is there and differs, so nothing was copied")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_bytes(text)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
