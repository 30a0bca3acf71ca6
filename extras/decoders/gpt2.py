"""Export GPT-2 with its cache of keys and values, as one step and as a whole loop, and generate text with both.

pip install huggingface_hub 'tokenizers>=1'
python -m extras.decoders.gpt2 "The lighthouse keeper"
"""

import tempfile
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec

import fluid_onnx
from extras.decoders.generating import TOKENS, arguments, attend, download, open_session, race

MODEL = "distilbert/distilgpt2"


class Block(nn.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.LayerDict({"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)})
        self.mlp = nn.LayerDict({"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)})

    def forward(self, x, past_keys, past_values):
        parts = self.attn["c_attn"](self.ln_1(x)).reshape([0, 0, 3 * self.heads, past_keys.shape[-1]])
        queries, keys, values = parts.transpose([0, 2, 1, 3]).split(3, 1)
        keys, values = paddle.concat([past_keys, keys], 2), paddle.concat([past_values, values], 2)
        x = x + self.attn["c_proj"](attend(queries, keys, values, is_causal=True))
        return x + self.mlp["c_proj"](F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate=True)), keys, values


class Step(nn.Layer):
    """Takes the new tokens and the cache. Gives the scores of the next token, and the longer cache."""

    def __init__(self, vocabulary=50257, positions=1024, width=768, heads=12, layers=6):
        super().__init__()
        self.cache_shapes = [(heads, width // heads)] * (2 * layers)
        self.wte, self.wpe = nn.Embedding(vocabulary, width), nn.Embedding(positions, width)
        self.h = nn.LayerList(Block(width, heads) for _ in range(layers))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, ids, past):
        start = paddle.shape(past[0])[2]
        x = self.wte(ids) + self.wpe(paddle.arange(start, start + paddle.shape(ids)[1]))
        present = []
        for number, block in enumerate(self.h):
            x, keys, values = block(x, past[2 * number], past[2 * number + 1])
            present += [keys, values]
        return {"logits": paddle.matmul(self.ln_f(x[:, -1]), self.wte.weight, transpose_y=True), "present": present}


class Greedy(nn.Layer):
    """Takes a prompt, and gives it with `count` more tokens."""

    def __init__(self, step):
        super().__init__()
        self.step = step

    def forward(self, ids, count):
        past = [paddle.zeros([paddle.shape(ids)[0], heads, 0, width]) for heads, width in self.step.cache_shapes]
        new = ids
        for _ in range(count):
            results = self.step(new, past)
            new, past = results["logits"].argmax(-1, keepdim=True), results["present"]
            ids = paddle.concat([ids, new], 1)
        return ids


def export_step(step, path, **options):
    shapes = enumerate(step.cache_shapes)
    past = [InputSpec([None, heads, None, width], name=f"past.{number}") for number, (heads, width) in shapes]
    return fluid_onnx.export(step, path, [InputSpec([None, None], "int64", "ids"), past], **options)


def export_loop(step, path, **options):
    specs = [InputSpec([None, None], "int64", "ids"), InputSpec([], "int64", "count")]
    return fluid_onnx.export(Greedy(step), path, specs, **options)


def generate_by_steps(session, ids, count):
    """The cache starts empty, so the prompt needs no model of its own."""
    cache = {
        each.name: np.zeros((len(ids), each.shape[1], 0, each.shape[3]), "float32") for each in session.get_inputs()[1:]
    }
    new = ids
    for _ in range(count):
        logits, *present = session.run(None, {"ids": new, **cache})
        new, cache = logits.argmax(-1, keepdims=True), dict(zip(cache, present, strict=True))
        ids = np.concatenate([ids, new], 1)
    return ids


def main(prompt, options):
    weights, tokenizer = download(MODEL)
    step = Step()
    step.set_state_dict({name: weights[f"transformer.{name}"] for name in step.state_dict()})
    step.eval()
    ids = np.array([tokenizer.encode(prompt).ids])
    with tempfile.TemporaryDirectory() as folder:
        by_steps = open_session(export_step(step, Path(folder, "step.onnx"), **options))
        whole = open_session(export_loop(step, Path(folder, "loop.onnx"), **options))
    ways = {
        "Paddle": lambda: Greedy(step)(paddle.to_tensor(ids), TOKENS).numpy(),
        "step.onnx": lambda: generate_by_steps(by_steps, ids, TOKENS),
        "loop.onnx": lambda: whole.run(None, {"ids": ids, "count": np.array(TOKENS)})[0],
    }
    race(ways, tokenizer, any(options.values()))


if __name__ == "__main__":
    main(*arguments("prompt"))
