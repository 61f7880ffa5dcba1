import argparse
import os
import platform
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench

SUITES = [
    "real_data",
    "lloyd",
    "default_fit",
    "one_column",
    "size_limits",
    "memory",
    "tables",
    "proximities",
    "optima",
    "choice",
    "shapes",
    "density",
    "explaining",
    "interfaces",
    "peak",
    "small_jobs",
    "assign",
    "listing",
    "endurance",
    "cluster",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument(
    "suites", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(SUITES)}"
)
parser.add_argument(
    "--data", type=Path, help="a folder with optima/, labelled/ and large/ of public data"
)
parser.add_argument("--repeats", type=int, default=3, help="timings to take the median of")
parser.add_argument("--seed", type=int, default=0, help="for the generated inputs")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(unknown)}")

warnings.simplefilter("ignore")
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
with Bench(arguments.repeats, arguments.seed, arguments.data) as bench:
    for suite in arguments.suites or SUITES:
        module = import_module(f"benchmarks.{suite}")
        print(f"\n## {module.__doc__}\n", flush=True)
        module.run(bench)
