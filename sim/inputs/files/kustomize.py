"""Builds a kustomization with kubectl or kustomize."""

from __future__ import annotations

import shlex
import shutil
import subprocess
from pathlib import Path

from sim.engine.limits import MAX_KUSTOMIZE_SECONDS
from sim.inputs.files.contents import File
from sim.inputs.files.unpacking import check_size
from sim.objects.errors import InputError

_BUILDERS = {"kubectl": "kustomize", "kustomize": "build"}


def build(folder: Path) -> File:
    """Return the manifests that the kustomization in a folder builds to."""
    for name, verb in _BUILDERS.items():
        if program := shutil.which(name):
            return File(str(folder), _output(program, verb, folder))
    raise InputError(
        f"{folder}: is a kustomization, and neither kubectl nor kustomize is on the path; "
        f"run `kubectl kustomize {shlex.quote(str(folder))} > built.yaml`, and give that file"
    )


def _output(program: str, verb: str, folder: Path) -> bytes:
    where = f"{folder}: `{Path(program).stem} {verb}`"
    try:
        # An absolute path cannot be taken for an option or for a repository's address.
        done = subprocess.run(
            [program, verb, str(folder.absolute())],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MAX_KUSTOMIZE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        limit = f"the limit of {MAX_KUSTOMIZE_SECONDS} seconds"
        raise InputError(f"{where} took longer than {limit}") from None
    except OSError as error:
        raise InputError(f"{where} cannot be run: {error.strerror}") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        reason = " ".join(line.strip() for line in lines if not line.startswith("# Warning"))
        raise InputError(f"{where} failed: {reason[:600]}")
    check_size(len(done.stdout), str(folder))
    return done.stdout
