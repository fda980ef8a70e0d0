"""Builds Pokea and its peers for release, measures them, and prints Markdown tables."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from . import catch_up, cost, deliver, receive
from .contestants import CHECKOUT, Bench, build_archive, build_local, build_peers

ON_LAMBDA = {"receive": receive.compare, "deliver": deliver.compare, "cost": cost.count}
LOCAL = "verify mechanisms bodies expressions load growth backlog list search pace".split()  # noqa: SIM905
PARTS = [*ON_LAMBDA, *LOCAL, "catch-up"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="run these parts")
    parser.add_argument("--rounds", type=int, default=21, help="samples for each figure on Lambda")
    parser.add_argument("--beside", type=Path, help="another `pokea` to compare under load")
    parser.add_argument("--target-dir", type=Path, default=CHECKOUT / "target" / "bench")
    parser.add_argument("--no-build", action="store_true", help="use what was built before")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("a spread needs at least two rounds")
    parts, target = set(options.only), options.target_dir.resolve()

    if not options.no_build:
        build_archive(target)
        if parts & {"receive", "deliver"}:
            build_peers(target)
        if parts & set(LOCAL):
            build_local(target)

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(target, Path(scratch), options.rounds)
        for part, measure in ON_LAMBDA.items():
            if part in parts:
                measure(bench)
    pokea = target / "archive" / "pokea"
    if local := [part for part in LOCAL if part in parts]:
        arguments = ["--pokea", pokea, "--folder", target / "data", *local]
        arguments += ["--beside", options.beside] if options.beside else []
        subprocess.run([target / "release" / "pokea-bench-local", *arguments], check=True)
    if "catch-up" in parts:
        catch_up.time_it(pokea)
    print(f"{os.cpu_count()} CPUs; load over the last five minutes {os.getloadavg()[1]:.1f}")


main()
