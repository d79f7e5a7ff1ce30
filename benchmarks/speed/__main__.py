"""Steerscope against its baselines: `python -m benchmarks.speed IMAGES [--bundle DIR] [--only PART]`."""

import argparse
from importlib import import_module
from itertools import groupby
from pathlib import Path

from steerscope import Lab

PART_MODULES = {
    "features": "latency",
    "page": "dashboard",
    "training": "training",
    "batch": "batch",
    "search": "search",
    "command": "command",
    "captions": "captions",  # last, since nnsight patches torch
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
    parser.add_argument("directory", type=Path, help="a directory that holds only images")
    parser.add_argument("--bundle")
    parser.add_argument("--only", choices=PART_MODULES, nargs="+", default=PART_MODULES)
    parser.add_argument("--images", type=int, default=6, help="the number of images that are captioned")
    arguments = parser.parse_args()
    paths, rows = sorted(arguments.directory.iterdir()), []
    for part in arguments.only:
        module = import_module(f"benchmarks.speed.{PART_MODULES[part]}")
        rows += module.run_benchmark(Lab.load(arguments.bundle), paths, arguments.images)
    for header, table in groupby(rows, lambda row: row.header):
        print("", header, *table, sep="\n")


if __name__ == "__main__":
    main()
