"""Measure fluid-onnx beside Paddle2ONNX, and print the tables of docs/performance.md.

    python -m extras.benchmarks.peers --paddle2onnx_1 ENV1/bin/python --paddle2onnx_2 ENV2/bin/python --cases FOLDER

ENV1 has paddlepaddle 2.6.2, paddle2onnx 1.3.1 and setuptools. ENV2 has paddlepaddle 3.3.1, paddle2onnx 2.1.0, packaging
and setuptools. This environment needs the extra `validate`, and onnxslim. FOLDER holds cases: see extras/cases.py.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from extras.benchmarks import conversion_cost, graph_quality
from extras.benchmarks.converters import Peers

PARTS = {
    "graphs": lambda args, peers, scratch: graph_quality.measure(args.cases, args.only, peers, scratch),
    "resnet": lambda args, peers, scratch: conversion_cost.resnet(peers, scratch),
    "large": lambda args, peers, scratch: conversion_cost.large_model(scratch),
    "growth": lambda args, peers, scratch: conversion_cost.growth(scratch),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--paddle2onnx_1", type=Path, required=True, metavar="PYTHON")
    parser.add_argument("--paddle2onnx_2", type=Path, required=True, metavar="PYTHON")
    parser.add_argument("--cases", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to measure")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep models and the peers' exports here, for reuse"
    )
    args = parser.parse_args()
    peers = Peers(args.paddle2onnx_1.absolute(), args.paddle2onnx_2.absolute())
    peers.check()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (args.keep or Path(temporary)).absolute()
        scratch.mkdir(parents=True, exist_ok=True)
        for part in args.parts:
            PARTS[part](args, peers, scratch)


if __name__ == "__main__":
    main()
