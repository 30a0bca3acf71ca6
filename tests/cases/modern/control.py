"""Python's branches, loops and lists, as paddle.jit saves them."""

import paddle
from paddle import nn

from tests.harness import case, floats, given, ints

X = floats((2, 3, 1), 3)
SOME, ANY = given(1, 2, 5), given(0, 1, 5)  # numbers of passes


@case(x=X, n=ANY, jit=True)
def branches(x, n):
    y, z = paddle.tanh(x), x * 2
    if n > 2:
        y, w = y * 2, paddle.concat([x, x])
    elif n > 0:
        z, w = y + z, y
    else:
        w = z
    if x.sum() > 0 and n != 1:
        y = -y
    return y, z, w


@case(x=X, n=ANY, jit=True)
def early_returns(x, n):
    if n > 2:
        return x * 2
    y = paddle.tanh(x)
    if n > 0:
        return y - 1
    return y * 3


@case(x=X, n=ANY, jit=True)
def set_in_one_branch_only(x, n):
    y = x * 2
    if n > 0:
        scratch = paddle.argmax(x, 1, keepdim=True)
        y = y + scratch.astype("float32")
    return y


@case(x=X, n=ANY)
def static_forms(x, n):
    return (
        paddle.static.nn.case([(n > 3, lambda: x * 2), (n > 0, lambda: x * 3)], lambda: x * 4),
        paddle.static.nn.switch_case(n, {0: lambda: x * 5, 5: lambda: x * 6}, lambda: x * 7),
        paddle.static.nn.while_loop(
            lambda i, _: i < n, lambda i, y: (i + 2, y * x), [paddle.zeros([], "int64"), x * 2]
        ),
    )


@case(x=X, n=ANY, jit=True)
def break_and_continue(x, n):
    y = x * 0.5
    for i in range(n):
        if i == 1:
            continue
        y = y + x
        if i > 2:
            break
        y = paddle.tanh(y)
    return y


@case(x=X, n=ANY, jit=True, only="2.6")
def return_from_a_loop(x, n):
    y = x * 0.5
    for i in range(n):
        y = y + x
        if i > 2:
            return y * 10
    return y


@case(x=X, n=ANY, jit=True)
def growing_tensor(x, n):
    y, count = x * 2, paddle.zeros([], "int64")
    while count < n:
        y = paddle.concat([y, y.mean(1, keepdim=True)], 1)
        count += 1
    return y, count


# Paddle 3.3 fails at random, about one time in ten, to save a result that is first set in a loop.
@case(x=X, n=SOME, jit=True, only="2.6")
def first_set_in_the_loop(x, n):
    total = 0.0
    for i in range(n):
        best = paddle.argmax(x * (i - 1).astype("float32"), 1)
        total = total + x
    return total, best


@case(x=X, n=SOME, jit=True)
def appended(x, n):
    states, ids, y = [], [], x
    for _ in range(n):
        y = paddle.tanh(y + x)
        states.append(y)
        ids.append(paddle.argmax(y, 1))
    return paddle.stack(states, 1), paddle.concat(states, 1), paddle.stack(ids, 1), states[-1], states[0]


@case(x=X, n=ANY, jit=True, only="3")
def appended_to_a_first_element(x, n):
    states = [x * 2]
    for _ in range(n):
        states.append(paddle.tanh(states[-1] + x))
    return paddle.stack(states), paddle.concat(states), states[-1]


@case(x=X, n=SOME, jit=True, opset=13, only="2.6")
def appended_in_several_shapes(x, n):
    parts = []
    for i in range(n):
        parts.append(paddle.tile(x, [i + 1, 1]))
    return paddle.concat(parts), parts[n // 2]


@case(x=X, n=SOME, jit=True, opset=13, only="2.6")
def appended_on_a_condition(x, n):
    kept = []
    for i in range(n):
        if i % 2 == 0:
            kept.append(x * i.astype("float32"))
        if i > 2:
            break
    return paddle.stack(kept)


@case(x=X, n=SOME, jit=True, opset=13, only="2.6")
def appended_in_nested_loops(x, n):
    everything = [x * 2]
    for i in range(n):
        for j in range(i):
            everything.append(x * j.astype("float32") + i.astype("float32"))
    return paddle.concat(everything)


@case(x=X, n=SOME, jit=True, opset=13, only="3")
def history_read_in_the_loop(x, n):
    history = [x * 2]
    for _ in range(n):
        history.append(paddle.tanh(paddle.stack(history).mean(0) + history[0]))
    return history[-1]


@case(x=X, n=SOME, jit=True)
def read_by_a_later_loop(x, n):
    states, y = [], x
    for _ in range(n):
        y = paddle.tanh(y + x)
        states.append(y)
    for i in range(len(states)):
        y = y * 0.5 + states[n - 1 - i]
    return y


@case(x=X, n=SOME, jit=True, opset=13)
def popped_and_overwritten(x, n):
    stack = []
    for i in range(n + 2):
        stack.append(x * i.astype("float32"))
    top = stack.pop()
    stack.pop(0)
    stack[0] = top + 1
    return paddle.concat(stack), top


@case(x=X, n=SOME, jit=True, opset=13)
def sliced(x, n):
    parts = []
    for i in range(n + 2):
        parts.append(x * i.astype("float32"))
    return paddle.concat(parts[1:3]), paddle.stack(parts[1:])


@case(x=X, n=ANY, jit=True, opset={"2.6": 13})
def appended_in_branches(x, n):
    parts = [x * 2]
    if n > 0:
        parts.append(x * 3)
    else:
        parts.append(x * 4)
    return paddle.concat(parts)


@case(x=floats((2, 4), (3, 1), 2), jit=True)
def over_the_rows_of_a_tensor(x):
    total = paddle.zeros([2])
    for i, row in enumerate(x):
        for cell in row:
            total = total * 0.5 + cell * i
    return total


@case(x=X, n=ANY, jit=True, warns={"3": "no assertions"})
def asserted(x, n):
    y = x * 2
    for _ in range(n):
        assert n > 0
        y = y + x
    return y


@case(x=floats((0, 2), 3), i=given([0], [1]))
def static_arrays(x, i):
    array = paddle.tensor.create_array("float32")
    paddle.tensor.array_write(x * 2, paddle.zeros([1], "int64"), array)
    paddle.tensor.array_write(x * 3, paddle.ones([1], "int64"), array)
    return paddle.tensor.array_length(array), paddle.is_empty(x), paddle.increment(i * 2, 3)


class Greedy(nn.Layer):
    """Attends to its input until every row has given the end token."""

    def __init__(self):
        super().__init__()
        self.embedding, self.cell, self.scores = nn.Embedding(5, 3), nn.GRUCell(6, 3), nn.Linear(3, 5)
        self.norm = nn.BatchNorm1D(3)

    def forward(self, memory, word):
        state, words = memory.mean(1), []
        done = paddle.zeros_like(word).astype("bool")
        for _ in range(paddle.shape(memory)[1] * 2):
            weights = nn.functional.softmax(paddle.matmul(memory, state.unsqueeze(2)), 1)
            state = self.cell(paddle.concat([self.embedding(word), (weights * memory).sum(1)], 1), state)[1]
            word = self.scores(self.norm(state)).argmax(1)
            words.append(word)
            done = paddle.logical_or(done, word == 1)
            if done.all():
                break
        return paddle.stack(words, 1), state


@case(memory=floats((2, 1, 3), (3, 2, 1), 3), word=ints((2, 1, 3), high=5), jit=True)
def greedy_decoder():
    return Greedy()


@case(x=X, n=ANY, jit=True)
def swapped(x, n):
    a, b = x * 2, x * 3
    for _ in range(n):
        a, b = b, a
    return a * 2, b * 2


@case(x=X, n=ANY, jit=True)
def growing_cache(x, n):
    cache = paddle.zeros([paddle.shape(x)[0], 0, 3])
    y = x * 2
    for _ in range(n):
        cache = paddle.concat([cache, y.unsqueeze(1)], 1)
        w = nn.functional.softmax(paddle.matmul(y.unsqueeze(1), cache, transpose_y=True))
        y = paddle.matmul(w, cache).squeeze(1) + x
    return y, cache


@case(x=X, n=ANY, jit=True)
def shrinking_tensor(x, n):
    y = paddle.tile(x, [1, 4])
    while paddle.shape(y)[1] > n + 2:
        y = y[:, 1:] + y[:, :-1]
    return y


@case(x=X, n=ANY, jit=True)
def changed_in_place(x, n):
    y = x * 2
    if n > 0:
        y[:, 0] = 5.0
    for i in range(n):
        if i < 3:
            y[:, i] += 1
    return y


@case(x=X, n=ANY, jit=True)
def four_loops_deep(x, n):
    y = x * 0.5
    for a in range(n):
        for b in range(a):
            for c in range(b):
                for d in range(c + 1):
                    if d == 1:
                        t = y * 0.5
                        y = t + x
                    elif c == 2:
                        break
                    else:
                        y = paddle.tanh(y)
    return y


@case(x=X, n=SOME, jit=True)
def over_a_list(x, n):
    out = []
    for i in range(n):
        out.append(x * i.astype("float32"))
    y = x * 2
    for t in out:
        y = y * 0.5 + t
    return y


@case(x=X, n=SOME, jit=True)
def array_written_by_index(x, n):
    array = paddle.tensor.create_array("float32")
    i = paddle.zeros([1], "int64")
    while i < n:
        paddle.tensor.array_write(x * i.astype("float32"), i, array)
        i = i + 1
    return paddle.tensor.array_read(array, i - 1), paddle.stack(array)


@case(x=X, n=SOME, jit=True, opset=13)
def two_appends(x, n):
    out = []
    for i in range(n):
        out.append(x * i.astype("float32"))
        out.append(x + i.astype("float32"))
    return paddle.stack(out)


@case(x=X, n=SOME, jit=True, only="3", opset=13, warns="no assertions")
def operators_new_in_paddle_3(x, n):
    parts = []
    for i in range(n + 2):
        assert n > 0
        parts.append(x * i.astype("float32"))
    top = parts.pop()
    if n > 1:
        top = top * 2
    return paddle.concat(parts[1:]), top


@case(x=X, i=given([0], [1], [1]), only="3")
def copied_array(x, i):
    array = paddle.tensor.create_array("float32", [x * 2, x * 3])
    return paddle.tensor.array_read(paddle.assign(array), i)


class Squashed(paddle.autograd.PyLayer):
    @staticmethod
    def forward(context, x, y):
        result = paddle.tanh(x * y)
        context.save_for_backward(result)
        return result, x - y

    @staticmethod
    def backward(context, first, second):
        return first * context.saved_tensor()[0], second * 2


@case(x=X, jit=True)
def function_with_its_own_gradient(x):
    first, second = Squashed.apply(x * 2, paddle.sin(x))
    return first * 3, second * first
