"""Lists that loops overwrite and pop. Their elements are wide, so that a few dozen fill several pages."""

import paddle

from tests.harness import case, floats, given

X = floats((2, 3, 1), 512)
LENGTHS = given(1, 12, 40)


def narrow(parts):
    return paddle.stack(parts)[..., :2]


@case(x=X, n=LENGTHS, jit=True, opset=13, only="3")
def overwritten_in_a_loop(x, n):
    parts = []
    for i in range(n):
        parts.append(x * i.astype("float32"))
    for i in range(n):
        parts[n - 1 - i] = paddle.tanh(parts[i]) + x
    return narrow(parts)


@case(x=X, n=LENGTHS, jit=True, opset=13, only="2.6")
def popped_in_a_loop(x, n):
    parts, total = [], x * 2
    for i in range(n + 1):
        parts.append(x * i.astype("float32"))
    for _ in range(n // 2):
        total = total * 0.5 + parts.pop()
    return narrow(parts), total[..., :2]


@case(x=X, n=LENGTHS, jit=True, opset=13, only="3")
def popped_from_both_ends(x, n):
    parts, total = [], x * 2
    for i in range(2 * n + 1):
        parts.append(x * i.astype("float32"))
    for _ in range(n):
        last, first = parts.pop(), parts.pop(0)
        total = total * 0.5 + last.reshape(x.shape) - first.reshape(x.shape)
    return narrow(parts), total[..., :2]


@case(x=X, n=LENGTHS, jit=True, opset=13, only="3")
def sliding_window(x, n):
    window = [x * 2, x * 3, x * 4]
    for _ in range(n):
        oldest = window.pop(0)
        window.append(paddle.tanh(oldest.reshape(x.shape) + window[-1]))
    return narrow(window)


@case(x=X, n=LENGTHS, jit=True, opset=13, only="3")
def popped_from_the_middle(x, n):
    parts, total = [], x * 2
    for i in range(n + 3):
        parts.append(x * i.astype("float32"))
    for _ in range(n):
        total = total * 0.5 + parts.pop(1).reshape(x.shape)
    return narrow(parts), total[..., :2]
