"""The command line of scripts/benchmark."""

import argparse
import logging
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import CASES, TABLE, Bench

PUBLISHED = ("lake", "distant-lake", "disk", "next")  # the cases of docs/performance.md


def main() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "main":
            import_module(f"benchmarks.{module.name}")
    listing = [f"  {name:<17}{(run.__doc__ or '').splitlines()[0]}" for name, run in CASES.items()]
    parser = argparse.ArgumentParser(
        "scripts/benchmark",
        description=f"With no case, runs those of docs/performance.md ({', '.join(PUBLISHED)}).",
        epilog="\n".join(["cases:", *listing]),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("case", nargs="?", choices=CASES, metavar="CASE")
    parser.add_argument("--repeats", type=int, default=2, help="timed runs of simspark and of its baseline")
    parser.add_argument("--small", action="store_true", help="try the cases on tiny inputs")
    parser.add_argument("--folder", type=Path, default=Path(".benchmark"), help="for inputs and outputs")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a case's own input")
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    if given.case:
        logging.getLogger("simspark").setLevel(logging.ERROR)
        arguments = dict(pair.split("=", 1) for pair in given.set)
        CASES[given.case](Bench(given.folder.resolve(), given.repeats, given.small, arguments))
        return
    table = given.folder / TABLE
    table.write_text("| Work | Seconds | Speed against the script or query |\n|---|---|---|\n")
    # A process each, so that no case inherits another's memory, threads or JVM.
    codes = [
        subprocess.call([sys.executable, "-m", "benchmarks.main", name, *sys.argv[1:]]) for name in PUBLISHED
    ]
    print(f"\n{table.read_text()}")
    sys.exit(max(codes, key=abs))


if __name__ == "__main__":
    main()
