"""Chooses the files of a folder or an archive that may be input."""

from __future__ import annotations

import os
from pathlib import Path, PurePath, PurePosixPath

from sim.objects.errors import InputError
from sim.results.saved import how_to_open, saved_names

STANDARD_INPUT = "-"
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".swf", ".xlsx")
DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".sktrace")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
BUNDLE_OBJECTS = "cluster-resources"  # The rest of a support bundle is logs.
# Excel's lock files, and the folder that macOS adds to a zip file, are hidden too.
_HIDDEN = (".", "~$", "__MACOSX")


def suffix(path: str | PurePath) -> str:
    """Return a file's suffix in lower case, leaving out any `.gz`."""
    return PurePath(PurePath(path).name.lower().removesuffix(".gz")).suffix


def is_folder(path: str | os.PathLike[str]) -> bool:
    # Unlike Path.is_dir, this never raises, and it does not take "" for the working folder.
    return path != STANDARD_INPUT and os.path.isdir(os.path.expanduser(path))  # noqa: PTH111, PTH112


def files_in(path: str | os.PathLike[str]) -> list[Path]:
    """List the files under a folder that may be input, in a fixed order.

    Hidden files and the files of a saved result are left out. A kustomization stands for all
    that is in its folder.
    """
    paths, result_folders = [], []
    for parent, folders, names in os.walk(Path(path).expanduser()):
        if kustomization := next((name for name in KUSTOMIZATIONS if name in names), None):
            paths.append(Path(parent, kustomization))
            folders.clear()
        elif BUNDLE_OBJECTS in folders and _is_bundle(Path(parent, BUNDLE_OBJECTS)):
            folders[:] = [BUNDLE_OBJECTS]
        else:
            if saved := saved_names(Path(parent)):
                result_folders.append(Path(parent))
            folders[:] = [n for n in folders if not n.startswith(_HIDDEN) and n not in saved]
            paths += [Path(parent, name) for name in names if _is_input(name) and name not in saved]
    if result_folders and not paths:
        raise InputError(
            f"{path}: holds a saved result, not input: {how_to_open(min(result_folders))}"
        )
    return sorted(paths)


def archived_inputs(paths: list[PurePosixPath]) -> list[PurePosixPath]:
    """Choose among an archive's files as among a folder's. A lone file may have any name."""
    shown = sorted(
        path
        for path in paths
        if not any(part.startswith(_HIDDEN) and part != ".." for part in path.parts)
    )
    bundled = [path for path in shown if BUNDLE_OBJECTS in path.parts[:-1]]
    if len(shown) == 1:
        return shown
    return [p for p in bundled or shown if _is_input(p.name) or p.name in KUSTOMIZATIONS]


def _is_bundle(objects: Path) -> bool:
    """Tell a support bundle's objects from a folder of manifests that only has the same name."""
    return any(objects.glob("*.json")) or (objects / "pods").is_dir()


def _is_input(name: str) -> bool:
    return not name.startswith(_HIDDEN) and suffix(name) in TABLE_SUFFIXES + DOCUMENT_SUFFIXES
