"""Builds the release functions and their peers, measures them, and prints Markdown tables."""

import argparse
import os
import tempfile
from pathlib import Path

from . import cost, receive, worker
from .contestants import CHECKOUT, Bench, build_peers, build_pokea

PARTS = ["receive", "worker", "cost"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="run one part")
    parser.add_argument("--rounds", type=int, default=21, help="samples for each figure")
    parser.add_argument("--target-dir", type=Path, default=CHECKOUT / "target" / "bench")
    parser.add_argument("--no-build", action="store_true", help="use what was built before")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("a spread needs at least two rounds")
    parts = [options.only] if options.only else PARTS
    target = options.target_dir.resolve()

    if not options.no_build:
        build_pokea(target)
        if "receive" in parts:
            build_peers(target)

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(target, Path(scratch))
        if "receive" in parts:
            receive.compare(bench, options.rounds)
        if "worker" in parts:
            worker.measure(bench, options.rounds)
        if "cost" in parts:
            cost.count(bench)
    print(f"{os.cpu_count()} CPUs; load over the last five minutes {os.getloadavg()[1]:.1f}")


main()
