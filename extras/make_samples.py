"""Train the sample models on synthetic data, and save them beside this script.

Run it under Fluid 1.8.5, which brings OpenCV: see "The right Paddle" in docs/validating.md.
"""

import shutil
from pathlib import Path

import cv2
import numpy as np
from paddle import fluid
from paddle.fluid import layers
from paddle.fluid.proto import framework_pb2

HERE = Path(__file__).resolve().parent
PLACE = fluid.CPUPlace()
WORDS, TAGS = 40, 5


def line_batch(random, size):
    """A noisy linear function of 13 features. It stays near 1, where float32 has five decimals to spare."""
    x = random.uniform(0, 1, (size, 13))
    y = x @ np.linspace(-0.4, 0.5, 13) + 0.2 + random.normal(0, 0.02, size)
    return {"x": x.astype("float32"), "y": y[:, None].astype("float32")}


def fit_a_line():
    x, y = fluid.data("x", [None, 13]), fluid.data("y", [None, 1])
    prediction = layers.fc(x, 1)
    loss = layers.mean(layers.square_error_cost(prediction, y))
    return x, prediction, loss, ("root mean square error", layers.sqrt(loss))


def draw_digit(random, digit):
    """Draw it in one of several fonts, turned, scaled and shifted, over noise."""
    fonts = [cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_COMPLEX, cv2.FONT_HERSHEY_SCRIPT_SIMPLEX]
    image = np.zeros((28, 28), "uint8")
    cv2.putText(image, str(digit), (6, 22), fonts[random.randint(3)], 0.8, 255, random.randint(1, 3), cv2.LINE_AA)
    warp = cv2.getRotationMatrix2D((14, 14), random.uniform(-20, 20), random.uniform(0.8, 1.15))
    warp[:, 2] += random.uniform(-2, 2, 2)
    return np.clip(cv2.warpAffine(image, warp, (28, 28)) / 255 + random.normal(0, 0.15, (28, 28)), 0, 1)


def digit_batch(random, size):
    labels = random.randint(0, 10, (size, 1), "int64")
    return {"img": np.array([[draw_digit(random, digit)] for digit in labels[:, 0]], "float32"), "label": labels}


def digit_classifier(features):
    image, label = fluid.data("img", [None, 1, 28, 28]), fluid.data("label", [None, 1], "int64")
    prediction = layers.fc(features(image), 10, act="softmax")
    loss = layers.mean(layers.cross_entropy(prediction, label))
    return image, prediction, loss, ("accuracy", layers.accuracy(prediction, label))


def recognize_digits_mlp():
    return digit_classifier(lambda image: layers.fc(layers.fc(image, 16, act="tanh"), 32, act="tanh"))


def recognize_digits_conv():
    def stage(x, filters):
        return fluid.nets.simple_img_conv_pool(x, filters, filter_size=5, pool_size=2, pool_stride=2, act="relu")

    return digit_classifier(lambda image: stage(layers.batch_norm(stage(image, 8)), 16))


def tag_sentence(words):
    """Words 0 to 7 open a name (1), and 8 to 15 go on with one (2). Any other word is 3 before a name, 4 after, or 0.

    So a tag depends on the words on both sides.
    """
    tags = []
    for word, following in zip(words, [*words[1:], WORDS]):
        in_name = bool(tags) and tags[-1] in (1, 2)
        if word < 8:
            tags.append(1)
        elif word < 16 and in_name:
            tags.append(2)
        else:
            tags.append(3 if following < 8 else 4 if in_name else 0)
    return tags


def sentence_batch(random, size):
    lengths = random.randint(1, 13, size).tolist()
    sentences = [random.randint(0, WORDS, length) for length in lengths]
    columns = {"words": sentences, "tags": [tag_sentence(sentence) for sentence in sentences]}
    return {
        name: fluid.create_lod_tensor(np.concatenate(column).astype("int64")[:, None], [lengths], PLACE)
        for name, column in columns.items()
    }


def tagger():
    words, tags = (fluid.data(name, [None, 1], "int64", lod_level=1) for name in ("words", "tags"))
    rows = layers.embedding(words, [WORDS, 12])
    states = [layers.dynamic_gru(layers.fc(rows, 3 * 16), 16, is_reverse=reverse) for reverse in (False, True)]
    emissions = layers.fc(layers.concat(states, axis=1), TAGS)
    transitions = fluid.ParamAttr(name="transitions")
    loss = layers.mean(layers.linear_chain_crf(emissions, tags, transitions))
    path = layers.crf_decoding(emissions, transitions)
    correct = layers.crf_decoding(emissions, transitions, label=tags)
    return words, path, loss, ("accuracy", layers.mean(layers.cast(correct, "float32")))


def train(network, make_batch, steps, learning_rate, decay=0):
    random, executor = np.random.RandomState(0), fluid.Executor(PLACE)
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    with fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard(), fluid.program_guard(main, startup):
        feed, prediction, loss, (measure, score) = network()
        evaluation = main.clone(for_test=True)
        rate = layers.polynomial_decay(learning_rate, steps, learning_rate / 20)
        fluid.optimizer.Adam(rate, regularization=fluid.regularizer.L2Decay(decay) if decay else None).minimize(loss)
        executor.run(startup)
        for _ in range(steps):
            executor.run(main, make_batch(random, 64), use_program_cache=True)
        (result,) = executor.run(evaluation, make_batch(random, 2000), [score])
        folder = HERE / f"{network.__name__}.inference.model"
        shutil.rmtree(folder, ignore_errors=True)
        fluid.io.save_inference_model(str(folder), [feed.name], [prediction], executor, evaluation)
    forget_callstacks(folder / "__model__")
    size = sum(path.stat().st_size for path in folder.iterdir()) / 1000
    print(f"{folder.name}: {measure} {result.item():.4f} on 2000 fresh examples, {size:.0f} kB")


def forget_callstacks(path):
    """Fluid notes in each operator the local files that made it."""
    program = framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for operator in program.blocks[0].ops:
        for callstack in [attribute for attribute in operator.attrs if attribute.name == "op_callstack"]:
            callstack.ClearField("strings")
    path.write_bytes(program.SerializeToString())


if __name__ == "__main__":
    train(fit_a_line, line_batch, 1500, 0.03)
    train(recognize_digits_mlp, digit_batch, 2000, 0.005, decay=0.003)  # large weights would magnify rounding
    train(recognize_digits_conv, digit_batch, 400, 0.005)
    train(tagger, sentence_batch, 300, 0.02)
