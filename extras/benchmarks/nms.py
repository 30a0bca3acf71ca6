"""Time detectors' post-processing in onnxruntime and in Paddle 3, each on one thread: 8,400 boxes of 80 classes.

    python extras/benchmarks/nms.py

The boxes cluster around objects, a few classes have most of the objects, and a score falls with the box's distance.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BOXES, CLASSES = 8400, 80
ROUNDS = 100
# The settings are those of PP-YOLOE, YOLOv3 and PP-YOLO.
OPERATORS = {
    "multiclass_nms3": lambda ops, b, s: ops.multiclass_nms3(b, s, None, 0.01, 1000, 300, 0.7, True, 1.0, -1),
    "multiclass_nms3, pixels": lambda ops, b, s: ops.multiclass_nms3(b, s, None, 0.01, 1000, 100, 0.45, False, 1.0, -1),
    "matrix_nms": lambda ops, b, s: ops.matrix_nms(b, s, 0.01, -1, 100, 0.01, False, 2.0, -1, False),
}
SCENES = {"3 objects": (3, -9.0), "20 objects": (20, -8.0), "60 objects": (60, -7.0)}  # and the background's logit


def scene(name):
    (count, floor), random = SCENES[name], np.random.default_rng(0)
    centres, reaches = random.uniform(60, 580, (count, 2)), random.uniform(20, 90, (count, 2))
    labels, points = np.minimum(random.zipf(1.5, count), CLASSES) - 1, random.uniform(0, 640, (BOXES, 2))
    distances = np.abs((points[:, None] - centres) / reaches).max(2)
    nearest, distance = distances.argmin(1), distances.min(1)
    is_inside = (distance < 1)[:, None]
    middles = np.where(is_inside, centres[nearest], points) + random.normal(0, 4, (BOXES, 2))
    halves = np.where(is_inside, reaches[nearest], 25) * random.lognormal(0, 0.15, (BOXES, 2))
    logits = random.normal(floor, 1.2, (CLASSES, BOXES))
    logits[labels[nearest], np.arange(BOXES)] += (1 - floor) * np.exp(-(distance**2))
    boxes = np.concatenate([middles - halves, middles + halves], 1)
    return {"boxes": np.float32(boxes[None]), "scores": np.float32(1 / (1 + np.exp(-logits[None])))}


def in_paddle(prefix, operator, feed):
    import paddle

    paddle.enable_static()
    inputs = [paddle.static.data(name, [-1, *array.shape[1:]]) for name, array in feed.items()]
    executor, rows = paddle.static.Executor(paddle.CPUPlace()), OPERATORS[operator](paddle._C_ops, *inputs)[0]
    paddle.static.save_inference_model(prefix, inputs, [rows], executor)
    paddle.disable_static()
    tensors = [paddle.to_tensor(array) for array in feed.values()]  # so that only the kernel is timed
    return lambda: OPERATORS[operator](paddle._C_ops, *tensors)[0].numpy()


def in_onnxruntime(prefix, operator, feed):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(f"{prefix}.onnx", options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feed)[0]


def print_memory(runtime, prefix, operator):
    """The growth of the peak in one run, in MB. It needs a process of its own."""
    run = {"onnxruntime": in_onnxruntime, "paddle": in_paddle}[runtime](
        prefix, operator, dict(np.load(f"{prefix}.npz"))
    )
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    loaded = peak_memory()
    run()
    print(peak_memory() - loaded)


def peak_memory():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def memory(*arguments):
    done = subprocess.run([sys.executable, __file__, *arguments], capture_output=True, text=True, check=True)
    return float(done.stdout.splitlines()[-1])


def median_milliseconds(runs):
    """They take turns, as a machine's speed drifts."""
    times = [[] for _ in runs]
    for _ in range(ROUNDS):
        for run, each in zip(runs, times, strict=True):
            start = time.process_time()
            run()
            each.append(time.process_time() - start)
    return np.median(times, axis=1) * 1000


def compare(operator, feed, prefix):
    np.savez(prefix, **feed)
    theirs, convert = in_paddle(prefix, operator, feed), Path(__file__).parents[2] / "convert.py"
    command = [sys.executable, convert, "--fluid_model", f"{prefix}.json", "--onnx_model", f"{prefix}.onnx"]
    subprocess.run(command, check=True, capture_output=True)
    ours = in_onnxruntime(prefix, operator, feed)
    is_same = len(ours()) == len(theirs()) and np.allclose(ours(), theirs(), atol=1e-6)
    return [
        f"{(feed['scores'] > 0.01).sum():,}",
        *(f"{median:.1f} ms" for median in median_milliseconds([ours, theirs])),
        *(f"{memory(runtime, prefix, operator):.0f} MB" for runtime in ("onnxruntime", "paddle")),
        "yes" if is_same else "no",
    ]


def main():
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Operator | Scene | Candidates | onnxruntime | Paddle | onnxruntime's memory | Paddle's | Same rows |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | --- |")
    for operator in OPERATORS:
        for name in SCENES:
            with tempfile.TemporaryDirectory() as folder:
                figures = compare(operator, scene(name), str(Path(folder, "nms")))
            print(f"| {operator} | {name} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    print_memory(*sys.argv[1:]) if sys.argv[1:] else main()
