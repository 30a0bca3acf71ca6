"""What the examples of decoders share."""

import argparse
import time

import numpy as np
import onnxruntime
import paddle
import paddle.nn.functional as F

TOKENS = 64


def attend(queries, keys, values, is_causal=False):
    """From [batch, heads, length, width] to [batch, length, heads * width]. The queries are the last of the keys."""
    heads, width = queries.shape[1], queries.shape[3]
    scores = paddle.matmul(queries * width**-0.5, keys, transpose_y=True)
    if is_causal:
        places = paddle.arange(paddle.shape(keys)[2])
        is_later = places > places[-paddle.shape(queries)[2] :].unsqueeze(1)
        scores = scores - is_later.astype(scores.dtype) * 1e9
    return paddle.matmul(F.softmax(scores), values).transpose([0, 2, 1, 3]).reshape([0, 0, heads * width])


def arguments(subject):
    """What the command line gives, and the keywords for `export`."""
    parser = argparse.ArgumentParser()
    parser.add_argument(subject)
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--int4", action="store_true")
    flags = vars(parser.parse_args())
    return flags.pop(subject), flags


def download(model):
    """The weights, by their names, and the tokenizer."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    weights, tokenizer = (hf_hub_download(model, name) for name in ("model.safetensors", "tokenizer.json"))
    return load_file(weights), Tokenizer.from_file(tokenizer).compile()


def open_session(result):
    """On one thread, as Paddle runs by default."""
    print(f"{result.path.name}: {result.size / 1e6:.0f} MB.", *result.notes, *result.warnings, sep="\n  ")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(result.path, options)


@paddle.no_grad()
def race(ways, tokenizer, is_compressed):
    """Time each way of generating, and hold its tokens to those of the first. Compression may choose others."""
    results = []
    for name, generate in ways.items():
        start = time.process_time()
        results.append(generate())
        print(f"{name}: {time.process_time() - start:.2f} s for {TOKENS} tokens")
    print(tokenizer.decode(results[0][0].tolist()))
    if is_compressed:
        print(f"Compressed: {tokenizer.decode(results[-1][0].tolist())}")
        return
    if not all(np.array_equal(tokens, results[0]) for tokens in results):
        raise SystemExit("The tokens differ.")
    print("The tokens are the same.")
