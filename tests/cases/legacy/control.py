"""Fluid's branches, loops, tensor arrays and beam search."""

from paddle import fluid
from paddle.fluid import layers

from tests.harness import case, floats, given, ints, ragged, raw_op, weight

LENGTHS = ([2, 5, 1, 5, 3], [4], [1, 0, 2])


def number(value, dtype="int64"):
    return layers.fill_constant([1], dtype, value)


@case(x=floats((2, 3, 1), 3), n=given([0], [1], [5]))
def cond_case_and_switch_case(x, n):
    def nested():
        return layers.cond(n > 2, lambda: layers.tanh(x), lambda: x), n * 2

    return (
        layers.cond(n > 0, nested, lambda: (layers.concat([x, x]), n)),
        layers.case([(n > 3, lambda: x * 2), (n > 0, lambda: x * 3)], lambda: x * 4),
        layers.switch_case(n, {0: lambda: x + 1, 5: lambda: x + 2}, lambda: x + 3),
    )


@case(n=given([0.0], [1.0], [5.0]))
def switch(n):
    rate = layers.create_global_var([1], 0.0, "float32", persistable=True)
    with layers.Switch() as choice:
        with choice.case(n < 0.5):
            layers.assign(number(0.1, "float32"), rate)
        with choice.case(n < 2.0):
            layers.assign(n * 3, rate)
        with choice.default():
            layers.assign(n * -1, rate)
    return rate + n


@case(x=floats((5, 3), 2), limit=given([[0.1], [-1.0], [2.0], [-2.0], [0.3]], [[1.0], [-1.0], [2.0]]))
def if_else(x, limit):
    rows = layers.IfElse(layers.less_than(limit, number(0, "float32")))
    with rows.true_block():
        rows.output(layers.fc(rows.input(x), 3, act="tanh"))
    with rows.false_block():
        rows.output(layers.fc(rows.input(x), 3))
    return rows()


@case(x=ragged([2, 1, 3], [1, 2], of=floats(2)), mask=given([[True], [False], [True]], [[False], [True]]))
def split_and_merge_sequences(x, mask):
    chosen, others = fluid.layers.control_flow.split_lod_tensor(x, mask)
    return chosen, fluid.layers.control_flow.merge_lod_tensor(chosen * 2, others, x, mask)


@case(x=floats((2, 3), 2), which=given([0], [1], dtype="int32"))
def select_output(x, which):
    outputs = raw_op("select_output", {"X": x, "Mask": which}, outputs={"Out": ["float32"] * 2})
    return raw_op("select_input", {"X": outputs, "Mask": which}, outputs={"Out": "float32"})


@case(x=floats((2, 3, 1), 3), n=given([0], [1], [4]))
def nested_loops(x, n):
    i, total = number(0), layers.zeros_like(x)
    more = layers.less_than(i, n)
    with layers.While(more).block():
        j = number(0)
        again = layers.less_than(j, i)
        with layers.While(again).block():
            layers.assign(layers.tanh(total + x), total)
            layers.less_than(layers.increment(j, 2), i, cond=again)
        layers.assign(layers.cond(i > 1, lambda: total * 2, lambda: total - 1), total)
        layers.less_than(layers.increment(i), n, cond=more)
    return i + 1, total * 2


@case(x=floats((2, 3), 2), y=ragged([2, 1], [1, 3, 2], of=floats(2)), n=given([1], [3]))
def sequence_from_the_second_pass_on(x, y, n):
    i, state = number(0), x * 2
    more = layers.less_than(i, n)
    with layers.While(more).block():
        layers.assign(layers.sequence_expand_as(layers.elementwise_add(x, layers.reduce_mean(state, 0)), y), state)
        layers.less_than(layers.increment(i), n, cond=more)
    return state * 2


@case(x=floats((2, 3, 1), 3), n=given([0], [1], [4]))
def array_filled_by_a_counter(x, n):
    i = number(0)
    states, more = layers.array_write(x, i), layers.less_than(i, n)
    with layers.While(more).block():
        state = layers.tanh(layers.array_read(states, i) + x)
        layers.array_write(state, layers.increment(i), states)
        layers.less_than(i, n, cond=more)
    stack = layers.tensor_array_to_tensor(states, 1, use_stack=True)[0]
    return stack, layers.array_length(states), layers.array_read(states, i)


@case(x=floats((2, 3, 1), 3), n=given([2], [3], [6]), opset=13)
def array_read_and_written_anywhere(x, n):
    i, terms = number(2), layers.array_write(x * 2, number(1), layers.array_write(x, number(0)))
    more = layers.less_than(i, n)
    with layers.While(more).block():
        layers.array_write(layers.array_read(terms, i - 1) + layers.array_read(terms, i - 2), i, terms)
        layers.array_write(layers.concat([x, x], 0)[1:2] + x, i - 2, terms)
        layers.less_than(layers.increment(i), n, cond=more)
    return layers.tensor_array_to_tensor(terms, 1), layers.array_read(terms, n - 1)


@case(x=floats((2, 3), 3), i=given([0], [2]))
def array_without_a_loop(x, i):
    array = layers.create_array("float32")
    for place, item in ((2, x), (0, x * 2), (1, layers.concat([x, x])), (2, x + 1)):
        layers.array_write(item, number(place), array)
    return layers.array_read(array, i), layers.tensor_array_to_tensor(array, 0), layers.is_empty(x)


@case(x=floats(4, (2, 3), 3), y=floats(4, (2, 3), 2), first=floats((2, 3), 2))
def static_rnn(x, y, first):
    rnn = layers.StaticRNN()
    with rnn.step():
        step, other = rnn.step_input(x), rnn.step_input(y)
        h, c = rnn.memory(init=first), rnn.memory(shape=[-1, 2], batch_ref=step, init_value=0.5)
        new_h, new_c = layers.lstm_unit(step, h, c)
        rnn.update_memory(h, new_h + other)
        rnn.update_memory(c, new_c)
        rnn.output(new_h, c)
    return rnn()


@case(x=floats((2, 3), (4, 2), 3), lengths=given([4, 1], [2, 0, 1]))
def rnn_of_cells(x, lengths):
    return layers.rnn(layers.LSTMCell(2), x, sequence_length=lengths, is_reverse=True)


@case(x=ragged(*LENGTHS, of=floats(2)), y=ragged(*LENGTHS, of=floats(1)), first=floats((5, 1, 3), 3), opset=13)
def dynamic_rnn(x, y, first):
    rnn = layers.DynamicRNN()
    with rnn.block():
        step, other = rnn.step_input(x), rnn.step_input(y)
        memories = [rnn.memory(first, need_reorder=True), rnn.memory(first), rnn.memory(shape=[3], value=0.5)]
        news = [layers.fc([step, other, memory], 3, act="tanh") for memory in memories]
        for memory, new in zip(memories, news):
            rnn.update_memory(memory, new)
        rnn.output(*news)
    return rnn()


@case(x=ragged([300, 2, 128], [128], [129, 256], of=floats(1)), opset=13)
def dynamic_rnn_of_many_steps(x):
    rnn = layers.DynamicRNN()
    with rnn.block():
        step = rnn.step_input(x)
        memory = rnn.memory(shape=[1])
        rnn.update_memory(memory, memory * 0.5 + step)
        rnn.output(memory - step)
    return rnn()


@case(x=floats((2, 3, 1), 1), n=given([0], [1], [140]), opset=13)
def array_of_several_shapes(x, n):
    i = number(0)
    parts, more = layers.array_write(x, i), layers.less_than(i, n)
    with layers.While(more).block():
        size = layers.cast(layers.increment(i) % 3, "int32") + 1
        layers.array_write(layers.expand(x, [size, 1]) * layers.cast(i, "float32"), i, parts)
        layers.less_than(i, n, cond=more)
    return layers.tensor_array_to_tensor(parts, 0)


@case(x=floats((2, 3), 1, 2), n=given([4], [1]), opset=13)
def array_of_several_widths(x, n):
    i = number(0)
    parts, more = layers.array_write(x, i), layers.less_than(i, n)
    with layers.While(more).block():
        size = layers.cast(layers.increment(i) % 3, "int32") + 1
        layers.array_write(layers.expand(x, [1, size, 1]) * layers.cast(i, "float32"), i, parts)
        layers.less_than(i, n, cond=more)
    return layers.tensor_array_to_tensor(parts, 1)


@case(source=ragged([3, 1, 4], [2], of=floats(4)), target=ragged([2, 4, 3], [3], of=floats(2)), opset=13)
def attention(source, target):
    keys, rnn = layers.fc(source, 3), layers.DynamicRNN()
    first = layers.fc(layers.sequence_last_step(source), 3)
    with rnn.block():
        word, values, keys = rnn.step_input(target), rnn.static_input(source), rnn.static_input(keys)
        state = rnn.memory(first, need_reorder=True)
        mixed = layers.concat([keys, layers.sequence_expand(state, keys)], 1)
        weights = layers.sequence_softmax(layers.fc(mixed, 1, act="tanh"))
        context = layers.sequence_pool(layers.elementwise_mul(values, layers.reshape(weights, [-1]), 0), "sum")
        new = layers.gru_unit(layers.fc([context, word], 9), state, 9)[0]
        rnn.update_memory(state, new)
        rnn.output(new)
    return rnn()


@case(x=ragged([[2, 1, 3], [3, 1, 2, 2, 4, 1]], [[1], [4]], of=floats(2)), opset=13)
def dynamic_rnn_over_sentences(x):
    outer = layers.DynamicRNN()
    with outer.block():
        sentence, inner = outer.step_input(x), layers.DynamicRNN()
        gist = outer.memory(shape=[3])
        with inner.block():
            word = inner.step_input(sentence)
            state = inner.memory(gist, need_reorder=True)
            new = layers.fc([word, state], 3, act="tanh")
            inner.update_memory(state, new)
            inner.output(new)
        words = inner()
        last = layers.sequence_last_step(words)
        outer.update_memory(gist, last)
        outer.output(last, words)
    return outer()


def _starts(*counts, of):
    return ragged(*([[1] * count, [1] * count] for count in counts), of=given(*([[of]] * count for count in counts)))


def _translate(context, ids, scores, beam, accumulate):
    i, limit, words = number(0), number(9), 5
    arrays, more = [layers.array_write(each, i) for each in (context, ids, scores)], layers.less_than(i, limit)
    table = weight(words, 4, low=-2, high=2)
    with layers.While(more).block():
        state, ids, scores = (layers.array_read(array, i) for array in arrays)
        state = layers.fc([state, layers.gather(table, layers.reshape(ids, [-1]))], 4, act="tanh")
        chances, candidates = layers.softmax(layers.fc(state, words) * 3), None
        if accumulate:
            chances, candidates = layers.topk(chances, beam)
            chances = layers.elementwise_add(layers.log(chances), layers.reshape(scores, [-1]), 0)
        ids, scores, parents = layers.beam_search(
            ids, scores, candidates, layers.lod_reset(chances, scores), beam, 1, 0, accumulate, return_parent_idx=True
        )
        layers.increment(i)
        for array, item in zip(arrays, (layers.gather(state, parents), ids, scores)):
            layers.array_write(item, i, array)
        layers.logical_and(layers.less_than(i, limit), layers.logical_not(layers.is_empty(ids)), out=more)
    return layers.beam_search_decode(arrays[1], arrays[2], beam, 1)


@case(context=floats((6, 1), 4, low=-4, high=4), ids=_starts(6, 1, of=0), scores=_starts(6, 1, of=0.0), opset=13)
def beam_search(context, ids, scores):
    return [
        _translate(context, ids, scores, beam, flag) for beam, flag in ((3, True), (2, False), (1, True), (4, False))
    ]


@case(
    ids=ragged([[2, 2, 0, 2], [1] * 6], of=given([[1], [0], [0], [0], [2], [3]])),
    scores=ragged([[2, 2, 0, 2], [1] * 6], of=given([[0.5], [0.6], [0.2], [0.1], [0.3], [0.3]])),
    chances=given([[0.1, 0.7], [0.9, 0.9], [0.9, 0.9], [0.9, 0.9], [0.4, 0.2], [0.4, 0.2]]),
)
def beam_search_ties_and_ends(ids, scores, chances):
    return layers.beam_search(ids, scores, None, layers.lod_reset(chances, ids), 3, 0, return_parent_idx=True)


@case(first=floats((2, 3), 4))
def dynamic_decode(first):
    def embed(ids):
        return fluid.embedding(ids, [6, 3], param_attr="table")

    def score(state):
        return layers.fc(state, 6, num_flatten_dims=len(state.shape) - 1)

    decoder = layers.BeamSearchDecoder(layers.GRUCell(4), 0, 1, 2, embed, score)
    return layers.dynamic_decode(decoder, first, max_step_num=4, is_test=True, return_length=True)[::2]


@case(ids=ints((4, 1), (2, 3), 3), parents=ints((4, 1), (2, 3), 3, high=3))
def gather_tree(ids, parents):
    return layers.gather_tree(ids, parents)


@case(x=floats((3, 2), 2), limit=given([[1.0], [1.0], [2.0]], [[-1.0], [-1.0]]))
def if_else_one_side(x, limit):
    rows = layers.IfElse(layers.less_than(limit, layers.fill_constant([1], "float32", 0)))
    with rows.true_block():
        rows.output(rows.input(x) * 2)
    with rows.false_block():
        rows.output(layers.tanh(rows.input(x)))
    return rows()


@case(first=floats((2, 3), 4), starts=ints((2, 3), high=5), opset=13)
def greedy_decoder(first, starts):
    helper = layers.GreedyEmbeddingHelper(lambda ids: fluid.embedding(ids, [5, 3], param_attr="table"), starts, 1)
    decoder = layers.BasicDecoder(layers.GRUCell(4), helper, lambda state: layers.fc(state, 5))
    return layers.dynamic_decode(decoder, first, max_step_num=5, return_length=True, impute_finished=True)


@case(x=ragged([2, 1], [1, 3, 2], of=floats(2)), n=given([0], [1]))
def sequence_in_one_branch(x, n):
    y = layers.cond(n > 0, lambda: x * 2, lambda: layers.sequence_pool(x, "sum"))
    return y * 3, layers.sequence_expand(y, x)


@case(x=ragged([2, 1], [1, 3, 2], [2], of=floats(2)), n=given([0], [1], [3]), opset=13)
def array_of_which_only_some_are_sequences(x, n):
    i = number(0)
    states, more = layers.array_write(layers.sequence_pool(x, "sum"), i), layers.less_than(i, n)
    with layers.While(more).block():
        state = layers.array_read(states, i)
        repeated = layers.sequence_expand(state, x)  # it repeats sequences if there are any, and otherwise rows
        layers.array_write(x + layers.reduce_mean(repeated, 0), layers.increment(i), states)
        layers.less_than(i, n, cond=more)
    return layers.reduce_sum(layers.sequence_expand(layers.array_read(states, i), x), 0) + layers.zeros([2], "float32")
