"""Loads models in one runtime, and times them when asked: worker.py onnxruntime|openvino|paddle.

Each line that it reads is a request in JSON, and it answers each with a line: null if the runtime failed. It imports
the runtime once, and forks for each model. It runs in the rivals' environments too, so it imports nothing of ours.
"""

import json
import os
import sys
import time
import traceback
import zlib  # noqa: F401  (before Paddle 2.6, whose own copy breaks NumPy's)
from pathlib import Path

import numpy as np

OFFSETS = ".lod"


def in_onnxruntime():
    import onnxruntime

    def load(feed, threads, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        inputs = {port.name: feed[port.name] for port in session.get_inputs()}
        return lambda: session.run(None, inputs)

    return load


def in_openvino():
    sys.modules["openvino_telemetry"] = None
    import openvino

    def load(feed, threads, path):
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        if threads == 1:  # or it stays on the first core, however busy that is
            settings["ENABLE_CPU_PINNING"] = False
        model = openvino.Core().compile_model(path, "CPU", settings)
        request = model.create_infer_request()
        inputs = {name: feed[name] for port in model.inputs for name in port.get_names() if name in feed}
        return lambda: list(request.infer(inputs).values())

    return load


def in_paddle():
    from paddle import inference

    def load(feed, threads, program, parameters, with_onednn):
        is_folder_of_weights = not parameters and not program.endswith(".json")
        config = inference.Config(
            *([os.path.dirname(program)] if is_folder_of_weights else [program, parameters or ""])
        )
        config.disable_gpu()
        config.disable_glog_info()
        config.set_cpu_math_library_num_threads(threads)
        if with_onednn:
            config.enable_mkldnn()
        elif hasattr(config, "disable_mkldnn"):
            config.disable_mkldnn()
        predictor = inference.create_predictor(config)
        inputs = {name: predictor.get_input_handle(name) for name in predictor.get_input_names()}
        outputs = predictor.get_output_names()

        def run():
            for name, tensor in inputs.items():
                tensor.copy_from_cpu(feed[name])
                if name + OFFSETS in feed:
                    tensor.set_lod([feed[name + OFFSETS].tolist()])
            predictor.run()
            return [predictor.get_output_handle(name).copy_to_cpu() for name in outputs]

        return run

    return load


RUNTIMES = {"onnxruntime": in_onnxruntime, "openvino": in_openvino, "paddle": in_paddle}


def megabytes(field):
    kilobytes = Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]
    return int(kilobytes) * 1024 / 1e6


def times_of(run, seconds, threads):
    """Of each run, for about so long. On one thread, the time that it waits for a busy processor does not count."""
    times = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        busy = time.process_time()
        start = time.perf_counter()
        run()
        elapsed = time.perf_counter() - start
        times.append(min(elapsed, time.process_time() - busy) if threads == 1 else elapsed)
    return times


def serve(load, request, answers):
    """Load one model. Then time it for as many seconds as each further line says, until one says 0."""
    feed = dict(np.load(request["feed"]))
    idle = megabytes("VmRSS")
    start = time.perf_counter()
    run = load(feed, request["threads"], *request["arguments"])
    outputs = run()
    seconds = time.perf_counter() - start
    np.savez(request["outputs"], *outputs)
    print(json.dumps({"pid": os.getpid(), "seconds": seconds, "megabytes": megabytes("VmHWM") - idle}), file=answers)
    while duration := json.loads(sys.stdin.readline()):
        print(json.dumps(times_of(run, duration, request["threads"])), file=answers)


def main():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # runtimes print
    load = RUNTIMES[sys.argv[1]]()
    while line := sys.stdin.readline():
        if os.fork():
            os.wait()
            print("null", file=answers)
            continue
        try:
            serve(load, json.loads(line), answers)
        except Exception:
            traceback.print_exc()
        os._exit(0)


if __name__ == "__main__":
    main()
