"""Measure fluid-onnx beside Paddle2ONNX, and print the tables of docs/performance.md.

    python -m extras.benchmarks.peers --paddle2onnx_1 ENV1/bin/python --paddle2onnx_2 ENV2/bin/python

ENV1 is the environment for .pdmodel files from "The right Paddle" in docs/validating.md, with paddle2onnx 1.3.1 added.
ENV2 has paddlepaddle 3.3.1, paddle2onnx 2.1.0, packaging and setuptools. This environment needs the extra `validate`,
and onnxslim. Every part builds its own models; `large` needs 8 GB of disk.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from extras.benchmarks import conversion_cost, graph_quality
from extras.benchmarks.converters import Peers

PARTS = ("graphs", "resnet", "large", "long")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--paddle2onnx_1", type=Path, required=True, metavar="PYTHON")
    parser.add_argument("--paddle2onnx_2", type=Path, required=True, metavar="PYTHON")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--model",
        nargs=2,
        action="append",
        default=[],
        metavar=("FOLDER", "SIZES"),
        help="for the part `graphs`: a model with one input, and its sizes, such as 1,3,48,320; may be repeated",
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the large models here, for reuse")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    peers = Peers(args.paddle2onnx_1.absolute(), args.paddle2onnx_2.absolute())
    peers.check()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (args.keep or Path(temporary)).absolute()
        scratch.mkdir(parents=True, exist_ok=True)
        if "graphs" in args.parts:
            given = [graph_quality.given_job(model, sizes) for model, sizes in args.model]
            graph_quality.measure(given or graph_quality.built_jobs(scratch), peers, scratch)
        if "resnet" in args.parts:
            conversion_cost.resnet(peers, scratch)
        if "large" in args.parts:
            conversion_cost.large_model(scratch)
        if "long" in args.parts:
            conversion_cost.long_programs(scratch)


if __name__ == "__main__":
    main()
