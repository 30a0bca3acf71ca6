"""Changes in place, to tensors that have or had a second name."""

import paddle

from tests.harness import case, floats, given

X = floats((2, 3, 1), 3)
SOME, ANY = given(1, 2, 5), given(0, 1, 5)  # numbers of passes


@case(x=X, n=SOME, jit=True, only="3", refused="second name")
def loop_changes_a_tensor_with_two_names(x, n):
    z = x
    for _ in range(n):
        z[:, 0] += 1
    return z + x.mean()


@case(x=X, n=SOME, jit=True, only="3")
def loop_changes_a_clone(x, n):
    z = x.clone()
    for _ in range(n):
        z[:, 0] += 1
    return z + x.mean()


@case(x=X, n=SOME, jit=True, only="3", refused="second name")
def result_of_a_branch_changes_under_two_names(x, n):
    y = x * 2
    z = y if n > 1 else x * 3
    z[:, 0] = 1
    return y * z


@case(x=X, n=SOME, jit=True, only="3", refused="second name")
def source_of_a_branch_changes_under_two_names(x, n):
    y = x * 2
    z = y if n > 1 else x * 3
    y[:, 0] = 1
    return y * 2, z


@case(x=X, n=SOME, jit=True, only="3", refused="second name")
def inner_loop_changes_what_each_outer_pass_starts_from(x, n):
    start, total = x * 2, x * 3
    for _ in range(n):
        z = start
        for _ in range(n):
            z[:, 0] += 1
        total = total + z
    return total


@case(x=X, jit=True)
def detached_tensor_changes(x):
    y = x * 2
    z = y.detach()
    z[:, 0] = 1
    return y * z


@case(x=X, jit=True, only="3")
def detached_tensor_outlives_its_source(x):
    z = (x * 2).detach()
    z[:, 0] = 1
    return z * x


@case(x=X, n=ANY, jit=True, only="3")
def written_in_one_arm_and_read_in_the_other(x, n):
    first, second = paddle.zeros_like(x), x * 2
    if n > 1:
        for i in range(n):
            first[:, i % 3] = 1.5
        second = second * 3
    else:
        first = first + x
        for i in range(n):
            second[:, i] = 2.5
    return first * x, second * x


@case(x=X, n=ANY, jit=True, only="3")
def buffer_filled_by_nested_loops_and_branches(x, n):
    table = paddle.zeros_like(x)
    for i in range(n):
        row = x * 2
        for j in range(i):
            if j % 2 == 0:
                table[:, j % 3] += row[:, 0]
            else:
                row[:, 0] += 1
    for i in range(n):
        table[:, i % 3] += 1
    return table * x
