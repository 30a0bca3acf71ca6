"""Save the models of the Paddle book and two of the Fluid model zoo, narrowed, with random weights.

    FLUID_PYTHON extras/book_models.py FOLDER

FLUID_PYTHON has Fluid 1.8.5, and so is Python 3.7.
"""

import sys
from pathlib import Path

import numpy as np
from paddle import fluid
from paddle.fluid import layers, nets

WORDS = 100
WIDTH = 16
MODELS = []


def model(build):
    """`build` declares its inputs, and returns its outputs."""
    MODELS.append(build)
    return build


def image(*sizes):
    return fluid.data("image", [None, *sizes])


def embedded(name, lod_level=0, table=None):
    ids = fluid.data(name, [None, 1], "int64", lod_level)
    return layers.embedding(ids, [WORDS, WIDTH], param_attr=table)


def classified(features, classes=10):
    return [layers.fc(features, classes, act="softmax")]


def conv_norm(x, channels, size=3, stride=1, act="relu"):
    x = layers.conv2d(x, channels, size, stride, padding=size // 2, bias_attr=False)
    return layers.batch_norm(x, act=act)


def lstm(inputs, is_reverse=False):
    hidden, _ = layers.dynamic_lstm(layers.fc(inputs, 4 * WIDTH), 4 * WIDTH, is_reverse=is_reverse)
    return hidden


def lstm_step(x, hidden, cell):
    forget, admit, emit = (layers.fc([x, hidden], WIDTH, act="sigmoid") for _ in range(3))
    cell = forget * cell + admit * layers.fc([x, hidden], WIDTH, act="tanh")
    return emit * layers.tanh(cell), cell


def stepwise_lstm(sequence, first_hidden=None):
    rnn = layers.DynamicRNN()
    with rnn.block():
        x = rnn.step_input(sequence)
        hidden = rnn.memory(init=first_hidden, shape=[WIDTH], need_reorder=True)
        cell = rnn.memory(shape=[WIDTH])
        next_hidden, next_cell = lstm_step(x, hidden, cell)
        rnn.update_memory(hidden, next_hidden)
        rnn.update_memory(cell, next_cell)
        rnn.output(next_hidden)
    return rnn()


@model
def fit_a_line():
    return [layers.fc(fluid.data("x", [None, 13]), 1)]


@model
def recognize_digits_mlp():
    hidden = layers.fc(image(1, 28, 28), 64, act="tanh")
    return classified(layers.fc(hidden, 64, act="tanh"))


@model
def recognize_digits_conv():
    x = nets.simple_img_conv_pool(image(1, 28, 28), 8, 5, pool_size=2, pool_stride=2, act="relu")
    x = nets.simple_img_conv_pool(layers.batch_norm(x), 16, 5, pool_size=2, pool_stride=2, act="relu")
    return classified(x)


@model
def image_classification_vgg():
    x = image(3, 32, 32)
    for channels, depth in ((8, 2), (16, 2), (32, 3), (64, 3), (64, 3)):
        x = nets.img_conv_group(x, [channels] * depth, 2, conv_act="relu", conv_with_batchnorm=True, pool_stride=2)
    x = layers.fc(layers.dropout(x, 0.5), 64)
    return classified(layers.batch_norm(x, act="relu"))


@model
def image_classification_resnet():
    x = conv_norm(image(3, 32, 32), 8)
    for channels, stride in ((8, 1), (8, 1), (16, 2), (16, 1), (32, 2), (32, 1)):
        shortcut = x if stride == 1 else conv_norm(x, channels, 1, stride, act=None)
        residual = conv_norm(conv_norm(x, channels, 3, stride), channels, act=None)
        x = layers.relu(shortcut + residual)
    return classified(layers.pool2d(x, 8, "avg"))


@model
def word2vec():
    context = [embedded(f"word_{place}", table="shared") for place in range(4)]
    return classified(layers.fc(layers.concat(context, axis=1), 64, act="sigmoid"), WORDS)


@model
def recommender_system():
    user = [layers.fc(embedded(name), WIDTH) for name in ("user", "gender", "age", "job")]
    movie = [
        layers.fc(embedded("movie"), WIDTH),
        layers.sequence_pool(embedded("categories", 1), "sum"),
        nets.sequence_conv_pool(embedded("title", 1), WIDTH, 3, act="tanh", pool_type="sum"),
    ]
    features = [layers.fc(layers.concat(parts, axis=1), 32, act="tanh") for parts in (user, movie)]
    return [layers.scale(layers.cos_sim(*features), 5.0)]


@model
def understand_sentiment_conv():
    words = embedded("words", 1)
    return classified([nets.sequence_conv_pool(words, WIDTH, size, act="tanh", pool_type="sqrt") for size in (3, 4)], 2)


@model
def understand_sentiment_stacked_lstm():
    x = embedded("words", 1)
    for depth in range(3):
        x = lstm(x, is_reverse=depth % 2 == 1)
    return classified(layers.sequence_pool(x, "max"), 2)


@model
def understand_sentiment_dynamic_rnn():
    return classified(layers.sequence_last_step(stepwise_lstm(embedded("words", 1))), 2)


@model
def label_semantic_roles():
    inputs = [embedded(name, 1) for name in ("words", "predicate", "mark")]
    for depth in range(4):
        mixed = layers.sums([layers.fc(each, WIDTH, act="tanh") for each in inputs])
        inputs = [mixed, lstm(mixed, is_reverse=depth % 2 == 1)]
    tags = 9
    scores = layers.fc(inputs, tags)
    layers.create_parameter([tags + 2, tags], "float32", name="transitions")
    return [scores, layers.crf_decoding(scores, fluid.ParamAttr("transitions"))]


@model
def rnn_encoder_decoder():
    source = embedded("source", 1)
    ends = [layers.sequence_last_step(lstm(source)), layers.sequence_first_step(lstm(source, is_reverse=True))]
    return classified(stepwise_lstm(embedded("target", 1), layers.fc(ends, WIDTH, act="tanh")), WORDS)


@model
def machine_translation():
    beam, end_word = 2, 1
    context = layers.sequence_last_step(lstm(embedded("source", 1)))
    first_ids = fluid.data("init_ids", [None, 1], "int64", lod_level=2)
    first_scores = fluid.data("init_scores", [None, 1], lod_level=2)
    step = layers.zeros([1], "int64", force_cpu=True)
    most_steps = layers.fill_constant([1], "int64", 8)
    states, all_ids, all_scores = (layers.array_write(each, step) for each in (context, first_ids, first_scores))
    goes_on = layers.less_than(step, most_steps)
    with layers.While(goes_on).block():
        state, ids, scores = (layers.array_read(array, step) for array in (states, all_ids, all_scores))
        state = layers.fc([state, layers.embedding(ids, [WORDS, WIDTH])], WIDTH, act="tanh")
        chances, candidates = layers.topk(layers.fc(state, WORDS, act="softmax"), beam)
        totals = layers.elementwise_add(layers.log(chances), layers.reshape(scores, [-1]), axis=0)
        ids, scores, parents = layers.beam_search(
            ids, scores, candidates, layers.lod_reset(totals, scores), beam, end_word, return_parent_idx=True
        )
        layers.increment(step)
        layers.array_write(layers.gather(state, parents), step, states)
        layers.array_write(ids, step, all_ids)
        layers.array_write(scores, step, all_scores)
        has_candidates = layers.logical_not(layers.is_empty(ids))
        layers.logical_and(layers.less_than(step, most_steps), has_candidates, out=goes_on)
    return list(layers.beam_search_decode(all_ids, all_scores, beam, end_word))


@model
def crnn_with_ctc():
    x = image(1, 16, 64)
    for channels in (8, 16):
        x = layers.pool2d(conv_norm(x, channels), 2, pool_stride=2)
    columns = layers.im2sequence(x, filter_size=[x.shape[2], 1])
    states = [layers.dynamic_gru(layers.fc(columns, 3 * WIDTH), WIDTH, is_reverse=each) for each in (False, True)]
    characters = 10
    scores = layers.fc(states, characters + 1)
    return [scores, layers.ctc_greedy_decoder(scores, blank=characters)]


@model
def ssd_head():
    picture = image(3, 32, 32)
    fine = conv_norm(conv_norm(picture, 8, stride=2), 16, stride=2)
    coarse = conv_norm(fine, 16, stride=2)
    offsets, scores, priors, variances = layers.multi_box_head(
        [fine, coarse], picture, 32, 4, aspect_ratios=[[2.0], [2.0]], min_sizes=[6.0, 14.0], max_sizes=[14.0, 28.0]
    )
    return [layers.detection_output(offsets, scores, priors, variances, keep_top_k=5)]


def vary_constant_parameters(program):
    """Biases and batch norms start as zeros and ones, which would hide a fault in their conversion."""
    random = np.random.RandomState(0)
    for parameter in program.all_parameters():
        tensor = fluid.global_scope().find_var(parameter.name).get_tensor()
        values = np.array(tensor)
        if values.min() == values.max():
            noise = random.uniform(-0.3, 0.3, values.shape)
            tensor.set((values + noise).astype(values.dtype), fluid.CPUPlace())


def save(build, folder):
    main, startup = fluid.Program(), fluid.Program()
    startup.random_seed = 1
    executor = fluid.Executor(fluid.CPUPlace())
    with fluid.scope_guard(fluid.Scope()), fluid.unique_name.guard(), fluid.program_guard(main, startup):
        outputs = build()
        executor.run(startup)
        vary_constant_parameters(main)
        inputs = [variable.name for variable in main.list_vars() if variable.is_data]
        fluid.io.save_inference_model(str(folder), inputs, outputs, executor, main)


if __name__ == "__main__":
    for number, build in enumerate(MODELS, 1):
        save(build, Path(sys.argv[1], f"{number:02}_{build.__name__}"))  # numbered, so that tables keep this order
