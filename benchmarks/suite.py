"""Time whole `schedsim run` processes on generated inputs, and print a table.

With --against, time another install of schedsim on the same inputs, and print the ratio.
"""

from __future__ import annotations

import argparse
import os
import shutil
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

MODULES = ("pods", "clusters", "kueue", "volcano", "autoscalers", "fleet", "karmada")
CASES: dict[str, Case] = {n: c for each in MODULES for n, c in import_module(each).CASES.items()}
DEMO = Path(__file__).parents[1] / "scenarios" / "demo.yaml"
STARTS = {"`schedsim --help`": ["--help"], "the demo": ["run", str(DEMO)]}
SCHEDSIM = Path(sys.executable).with_name("schedsim")


class Cost(NamedTuple):
    """The wall time and the peak memory of one process."""

    seconds: float
    megabytes: float


def cost_of(program: Path, arguments: list[str]) -> Cost:
    began = time.perf_counter()
    process = subprocess.Popen([program, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{program} {' '.join(arguments)} failed")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(time.perf_counter() - began, kilobytes / 1024)


def best_costs(programs: list[Path], arguments: list[str], rounds: int) -> list[Cost]:
    """Return the cost of each program's fastest run.

    The programs take turns, so that a change in the machine's speed affects them alike.
    """
    costs = [[cost_of(program, arguments) for program in programs] for _ in range(rounds)]
    return [min(of_program) for of_program in zip(*costs, strict=True)]


def write_input(case: Case, count: int, folder: Path) -> list[str]:
    """Write a case's input to a new folder, and return the arguments that run it."""
    folder.mkdir(parents=True)
    # A child's peak memory starts at its parent's, so this process must stay small.
    with ProcessPoolExecutor(1) as writer:
        writer.submit(case.write, folder, count).result()
    return ["run", str(folder)]


def floor(count: int) -> float:
    """Return the seconds that a bare SimPy loop takes, in which pods only arrive and leave."""
    env = simpy.Environment()

    def arrive(event: simpy.Event) -> None:
        env.timeout(30_000 + event.value * 7919 % 1000)
        if event.value < count:
            env.timeout(1, event.value + 1).callbacks.append(arrive)

    env.timeout(0, 1).callbacks.append(arrive)
    began = time.perf_counter()
    env.run()
    return time.perf_counter() - began


def print_cells(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def format_seconds(seconds: float) -> str:
    return f"{seconds:.2f}" if seconds < 1 else f"{seconds:.1f}"


def print_row(name: str, title: str, count: int, cost: Cost, other: Cost | None = None) -> None:
    cells = [
        name,
        title,
        f"{count:,}" if count else "",
        format_seconds(cost.seconds),
        f"{cost.seconds / count * 1e6:,.0f}" if count else "",
        f"{cost.megabytes:,.0f}" if cost.megabytes else "",
    ]
    if other:
        ratio = cost.seconds / other.seconds
        cells += [format_seconds(other.seconds), f"{other.megabytes:,.0f}", f"{ratio:.2f}"]
    print_cells(cells)


def executable(name: str) -> Path:
    if path := shutil.which(name):
        return Path(path).absolute()
    raise argparse.ArgumentTypeError(f"{name} is not a program")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of start, floor, {', '.join(CASES)}")
    parser.add_argument("--scale", type=float, default=1, help="multiply each count by this")
    parser.add_argument("--keep", type=Path, help="leave the inputs in this new folder")
    parser.add_argument(
        "--against",
        type=executable,
        metavar="SCHEDSIM",
        help="also time this other schedsim executable; a ratio above 1 means that it is faster",
    )
    parser.add_argument(
        "--rounds", type=int, help="keep the fastest of this many runs (1, or 3 with --against)"
    )
    args = parser.parse_args()
    if unknown := {*args.names} - {"start", "floor", *CASES}:
        parser.error(f"there is no benchmark {min(unknown)}")
    if args.rounds is None:
        args.rounds = 3 if args.against else 1
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    programs = [SCHEDSIM]
    columns = ["name", "input", "count", "seconds", "µs each", "MiB"]
    if args.against:
        programs.append(args.against)
        columns += ["other's seconds", "other's MiB", "ratio"]
    print_cells(columns)
    print_cells(["---"] * len(columns))
    with tempfile.TemporaryDirectory() as temporary:
        for name in args.names or ("start", "floor", *CASES):
            if name == "start":
                for title, arguments in STARTS.items():
                    print_row(name, title, 0, *best_costs(programs, arguments, max(3, args.rounds)))
            elif name == "floor":
                print_row(name, "SimPy alone, two events a pod", 10**6, Cost(floor(10**6), 0))
            else:
                case = CASES[name]
                count = max(1, round(case.count * args.scale))
                # A small run comes first, so that the kernels are compiled before the timed one.
                small = write_input(case, max(1, count // 50), Path(temporary, "warm", name))
                best_costs(programs, small, rounds=1)
                arguments = write_input(case, count, (args.keep or Path(temporary)) / name)
                print_row(name, case.title, count, *best_costs(programs, arguments, args.rounds))


if __name__ == "__main__":
    main()
