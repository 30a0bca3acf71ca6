"""Export Whisper-tiny as one file, with its encoder and its greedy loop, and transcribe English speech with it.

    pip install huggingface_hub 'tokenizers>=1'
    python -m extras.decoders.whisper speech.wav

The recording is 16-bit mono, and counts up to its 30th second.
"""

import tempfile
import wave
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec

import fluid_onnx
from extras.decoders.generating import TOKENS, arguments, attend, download, open_session, race

MODEL = "openai/whisper-tiny"
WIDTH, HEADS, LAYERS = 384, 6, 4
RATE, BANDS, FRAMES = 16000, 80, 3000
PROMPT = ("<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>")


def by_head(x):
    return x.reshape([0, 0, HEADS, WIDTH // HEADS]).transpose([0, 2, 1, 3])


class Attention(nn.Layer):
    def __init__(self):
        super().__init__()
        self.q_proj, self.v_proj, self.out_proj = (nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.k_proj = nn.Linear(WIDTH, WIDTH, bias_attr=False)

    def remember(self, x):
        return [by_head(self.k_proj(x)), by_head(self.v_proj(x))]

    def forward(self, x, memory, is_causal=False):
        return self.out_proj(attend(by_head(self.q_proj(x)), memory[0], memory[1], is_causal))


class Block(nn.Layer):
    def __init__(self, listens):
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = Attention(), nn.LayerNorm(WIDTH)
        if listens:
            self.encoder_attn, self.encoder_attn_layer_norm = Attention(), nn.LayerNorm(WIDTH)
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.final_layer_norm = nn.LayerNorm(WIDTH)

    def feed_forward(self, x):
        return x + self.fc2(F.gelu(self.fc1(self.final_layer_norm(x))))


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv1D(BANDS, WIDTH, 3, 1, 1), nn.Conv1D(WIDTH, WIDTH, 3, 2, 1)
        self.embed_positions, self.layer_norm = nn.Embedding(FRAMES // 2, WIDTH), nn.LayerNorm(WIDTH)
        self.layers = nn.LayerList(Block(listens=False) for _ in range(LAYERS))

    def forward(self, bands):
        x = F.gelu(self.conv2(F.gelu(self.conv1(bands)))).transpose([0, 2, 1]) + self.embed_positions.weight
        for block in self.layers:
            normed = block.self_attn_layer_norm(x)
            x = block.feed_forward(x + block.self_attn(normed, block.self_attn.remember(normed)))
        return self.layer_norm(x)


class Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed_tokens, self.embed_positions = nn.Embedding(51865, WIDTH), nn.Embedding(448, WIDTH)
        self.layers = nn.LayerList(Block(listens=True) for _ in range(LAYERS))
        self.layer_norm = nn.LayerNorm(WIDTH)

    def forward(self, ids, past, heard):
        start = paddle.shape(past[0])[2]
        x = self.embed_tokens(ids) + self.embed_positions(paddle.arange(start, start + paddle.shape(ids)[1]))
        present = []
        for number, block in enumerate(self.layers):
            normed = block.self_attn_layer_norm(x)
            keys, values = block.self_attn.remember(normed)
            memory = [paddle.concat([past[2 * number], keys], 2), paddle.concat([past[2 * number + 1], values], 2)]
            x = x + block.self_attn(normed, memory, is_causal=True)
            x = block.feed_forward(x + block.encoder_attn(block.encoder_attn_layer_norm(x), heard[number]))
            present += memory
        return paddle.matmul(self.layer_norm(x[:, -1]), self.embed_tokens.weight, transpose_y=True), present


class Transcriber(nn.Layer):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = Encoder(), Decoder()

    def forward(self, bands, ids, count):
        encoded = self.encoder(bands)
        heard = [block.encoder_attn.remember(encoded) for block in self.decoder.layers]
        past = [paddle.zeros([1, HEADS, 0, WIDTH // HEADS]) for _ in range(2 * LAYERS)]
        new = ids
        for _ in range(count):
            logits, past = self.decoder(new, past, heard)
            new = logits.argmax(-1, keepdim=True)
            ids = paddle.concat([ids, new], 1)
        return ids


def log_mel_bands(path):
    with wave.open(path) as file:
        samples, rate = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 2**15, file.getframerate()
    samples = np.interp(np.arange(30 * RATE) / RATE, np.arange(len(samples)) / rate, samples, right=0)
    to_bands = paddle.audio.features.MelSpectrogram(RATE, n_fft=400, hop_length=160, n_mels=BANDS, f_min=0)
    bands = np.log10(np.maximum(to_bands(paddle.to_tensor(samples[None], "float32")).numpy()[..., :FRAMES], 1e-10))
    return (np.maximum(bands, bands.max() - 8) + 4) / 4


def main(recording, options):
    weights, tokenizer = download(MODEL)
    model = Transcriber()
    linear = {f"{name}.weight" for name, layer in model.named_sublayers() if isinstance(layer, nn.Linear)}
    state = {name: weights[f"model.{name}"] for name in model.state_dict()}
    model.set_state_dict({name: array.T if name in linear else array for name, array in state.items()})
    model.eval()
    feed = {"bands": log_mel_bands(recording), "ids": np.array([[*map(tokenizer.token_to_id, PROMPT)]])}
    specs = [
        InputSpec([1, BANDS, FRAMES], name="bands"),
        InputSpec([1, None], "int64", "ids"),
        InputSpec([], "int64", "count"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "whisper.onnx")
        session = open_session(fluid_onnx.export(model, path, specs, check_inputs={**feed, "count": 3}, **options))
    ways = {
        "Paddle": lambda: model(*map(paddle.to_tensor, feed.values()), TOKENS).numpy(),
        "whisper.onnx": lambda: session.run(None, {**feed, "count": np.array(TOKENS)})[0],
    }
    race(ways, tokenizer, any(options.values()))


if __name__ == "__main__":
    main(*arguments("recording"))
