"""Time whole `schedsim run` processes on generated inputs, and print a table."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import simpy
from case import Case

MODULES = ("pods", "clusters", "kueue", "volcano", "fleet", "karmada")
CASES: dict[str, Case] = {n: c for each in MODULES for n, c in import_module(each).CASES.items()}
DEMO = Path(__file__).parents[1] / "scenarios" / "demo.yaml"
STARTS = {"`schedsim --help`": ["--help"], "the demo": ["run", str(DEMO)]}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost_of(*arguments: str) -> Cost:
    command = [Path(sys.executable).with_name("schedsim"), *arguments]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"schedsim {' '.join(arguments)} failed")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(time.perf_counter() - began, kilobytes / 1024)


def measure(case: Case, count: int, folder: Path) -> Cost:
    folder.mkdir(parents=True)
    # A child's peak memory starts at its parent's, so this process must stay small.
    with ProcessPoolExecutor(1) as writer:
        writer.submit(case.write, folder, count).result()
    return cost_of("run", str(folder))


def floor(count: int) -> float:
    """Seconds for a bare SimPy loop in which pods only arrive and leave."""
    env = simpy.Environment()

    def arrive(event: simpy.Event) -> None:
        env.timeout(30_000 + event.value * 7919 % 1000)
        if event.value < count:
            env.timeout(1, event.value + 1).callbacks.append(arrive)

    env.timeout(0, 1).callbacks.append(arrive)
    began = time.perf_counter()
    env.run()
    return time.perf_counter() - began


def print_row(name: str, title: str, count: int, seconds: float, megabytes: float = 0) -> None:
    each = (f"{count:,}", f"{seconds / count * 1e6:,.0f}") if count else ("", "")
    cells = (name, title, each[0], f"{seconds:.{1 + (seconds < 1)}f}", each[1])
    print("|", " | ".join((*cells, f"{megabytes:,.0f}" if megabytes else "")), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of start, floor, {', '.join(CASES)}")
    parser.add_argument("--scale", type=float, default=1, help="times the usual count")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the inputs in")
    args = parser.parse_args()
    if unknown := {*args.names} - {"start", "floor", *CASES}:
        parser.error(f"there is no benchmark {min(unknown)}")
    print("| name | input | count | seconds | µs each | MiB |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in args.names or ("start", "floor", *CASES):
            if name == "start":
                for title, arguments in STARTS.items():
                    print_row(name, title, 0, *min(cost_of(*arguments) for _ in range(3)))
            elif name == "floor":
                print_row(name, "SimPy alone, two events a pod", 10**6, floor(10**6))
            else:
                case = CASES[name]
                count = max(1, round(case.count * args.scale))
                measure(case, max(1, count // 50), Path(temporary, "warm", name))  # compiles
                folder = (args.keep or Path(temporary)) / name
                print_row(name, case.title, count, *measure(case, count, folder))


if __name__ == "__main__":
    main()
