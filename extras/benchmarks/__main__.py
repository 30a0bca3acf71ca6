"""Measure fluid-onnx beside the other ways to run and convert a Paddle model, and print the tables of the manual.

    python -m extras.benchmarks RIVALS

`make benchmark` sets up the folder RIVALS, and runs this. It needs Linux.
"""

from __future__ import annotations

import argparse
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from extras.benchmarks import conversion_cost, tables
from extras.benchmarks.jobs import all_jobs
from extras.benchmarks.racing import race_all
from extras.benchmarks.rivals import Rivals

PARTS = ("running", "resnet", "large", "long")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rivals", type=Path, metavar="RIVALS")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:2], help="`large` needs 8 GB of disk")
    parser.add_argument("--cases", type=Path, metavar="FOLDER", help="the acceptance cases, for more trained models")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="WORD", help="run the models with such a title")
    parser.add_argument(
        "--model",
        nargs=2,
        action="append",
        default=[],
        metavar=("FOLDER", "SIZES"),
        help="run this model instead, which has one input of these sizes, such as 1,3,48,320; may be repeated",
    )
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    rivals = Rivals(args.rivals.absolute())
    rivals.check()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        if "running" in args.parts:
            jobs = all_jobs(rivals, args.cases, args.model)
            chosen = [job for job in jobs if any(fnmatch(job.title, f"*{word}*") for word in args.only)]
            tables.print_all(*race_all(chosen, rivals, scratch))
        if "resnet" in args.parts:
            conversion_cost.resnet(rivals, scratch)
        if "large" in args.parts:
            conversion_cost.large_model(scratch)
        if "long" in args.parts:
            conversion_cost.long_programs(scratch)


if __name__ == "__main__":
    main()
