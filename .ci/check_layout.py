"""Fail if a folder of the package has too many modules, or a module lies loose at its top."""

import sys
from collections import Counter
from pathlib import Path

MOST_MODULES = 20
PACKAGE = Path(__file__).parents[1] / "sim"

modules = [path for path in PACKAGE.rglob("*.py") if path.name != "__init__.py"]
limits = {PACKAGE: 0, PACKAGE / "scheduler" / "plugins": len(modules)}
problems = [
    f"{folder} has {count} modules, and may have {limit}"
    for folder, count in Counter(path.parent for path in modules).items()
    if count > (limit := limits.get(folder, MOST_MODULES))
]
sys.exit("\n".join(problems) or 0)
