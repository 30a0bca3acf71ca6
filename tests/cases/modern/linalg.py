"""Products, and the algebra of small matrices."""

import paddle
from paddle import linalg

from tests.harness import case, floats, given, ints, weight


@case(x=floats((2, 3), (3, 1), 4), y=floats(4, 5), v=floats(4))
def products(x, y, v):
    return (
        paddle.matmul(x, y),
        paddle.matmul(x, x, transpose_y=True),
        paddle.matmul(y, x, transpose_x=True, transpose_y=True),
        paddle.matmul(x, v, transpose_y=True),
        paddle.matmul(v, y, transpose_x=True),
        paddle.matmul(v, v),
        paddle.bmm(x, x.transpose([0, 2, 1])),
        paddle.mv(x[0], v),
        paddle.dot(v, v),
        paddle.dot(y, y),
        paddle.addmm(weight(1, 5), x[0], y, beta=0.5, alpha=-2.0),
        linalg.multi_dot([x[0], y, y.T, v]),
        paddle.outer(v, y[0]),
    )


@case(x=floats((2, 3), 3, 4), i=ints(3, 3, low=-5), only="3")
def products_in_3(x, i):
    return paddle.baddbmm(x[:, :, :3], x, x.transpose([0, 2, 1]), beta=0.5, alpha=2.0), i @ i, x[:, :, :0] @ x[0, :0]


@case(x=floats((2, 4), 3), y=floats(2, 3, (2, 1)))
def kronecker_and_cross(x, y):
    return paddle.kron(x, y), paddle.kron(x[0], x), paddle.cross(x, x.flip(0), axis=-1), paddle.cross(y, y * y)


@case(x=floats((2, 3), 3, 4), y=floats(4, (5, 2)), square=floats(3, 3))
def einsums(x, y, square):
    return (
        paddle.einsum("bij,jk->bik", x, y),
        paddle.einsum("...j,jK", x, y),
        paddle.einsum("b...,b...->...", x, x),
        paddle.einsum("...i,...i->...", x, x[0]),
        paddle.einsum("ijk->kj", x),
        paddle.einsum("bij,bik->jb", x, x),
        paddle.einsum("bij,bij", x, x),
        paddle.einsum("i,j->ij", y[0], square[0]),
        paddle.einsum("ai,bij,jk->bak", square, x, y),
    )


@case(square=floats((3, 2), (3, 2)), opset=12)
def einsums_of_diagonals(square):
    return paddle.einsum("ii", square), paddle.einsum("ii->i", square)


def identity(x):
    return paddle.diag(paddle.ones_like(x[0, 0]))


def well_conditioned(x):
    """With small elements on the diagonal, so that rows must be swapped."""
    return x + identity(x).flip(0) * 8


for name, size in (("fixed", 3), ("dynamic", (2, 6))):

    @case(x=floats((2, 1), size, size, low=-1, high=1), b=floats(size, 2), name=f"elimination_{name}")
    def elimination(x, b):
        x = well_conditioned(x)
        return (
            linalg.inv(x),
            linalg.inv(x[0].astype("float64")),
            linalg.det(x),
            linalg.det(x[0]),
            linalg.slogdet(x),
            linalg.solve(x[0], b),
            linalg.solve(x, b[:, 0]),
        )

    @case(x=floats(2, size, size, low=-1, high=1), b=floats(2, size, 2), name=f"triangular_{name}")
    def triangular(x, b):
        positive = x @ x.transpose([0, 2, 1]) / 4 + identity(x) * 3
        return (
            linalg.cholesky(positive),
            linalg.cholesky(positive, upper=True),
            linalg.triangular_solve(positive, b),
            linalg.triangular_solve(x, b, upper=False, transpose=True, unitriangular=True),
            linalg.cholesky_solve(b, positive),
            linalg.cholesky_solve(b, positive, upper=True),
        )


@case(x=floats(2, 5, 5, low=-1, high=1))
def powers(x):
    return [linalg.matrix_power(well_conditioned(x) / 8, n) for n in (0, 1, 5, -2)]


@case(x=given([[[0.0, 1.0], [0.0, 2.0]], [[1.0, 2.0], [2.0, 4.0]], [[0.0, 1.0], [1.0, 0.0]]]))
def singular(x):
    return linalg.det(x), linalg.slogdet(x)


@case(x=floats((2, 3), 4, 4), only="3")
def sign_and_logarithm(x):
    return tuple(paddle.compat.slogdet(well_conditioned(x)))


@case(x=floats(2, (5, 2, 1), (3, 7, 1)), square=floats((4, 9, 1), (4, 9, 1)))
def spectra(x, square):
    return linalg.svd(x)[1], linalg.svd(paddle.ones_like(x))[1], linalg.eigvalsh(square), linalg.eigh(square, "U")[0]


@case(x=floats((2, 1), 40, 30), only="3")
def spectral_norms(x):
    return linalg.svdvals(x), linalg.norm(x, 2, axis=[1, 2]), linalg.norm(x, "nuc", axis=[1, 2])


@case(x=floats(3, 3), refused="depends on the signs")
def singular_vectors(x):
    return linalg.svd(x)[0] * 2


@case(x=floats(3, 3), refused="depends on the signs")
def signs_that_no_longer_cancel(x):
    left, _, right = linalg.svd(x)
    return left.exp() @ right


@case(x=floats(2, (5, 9), 3), y=floats(2, (5, 9), 3), only="3")
def nearest_rotation(x, y):
    left, _, right = linalg.svd(paddle.matmul(x, y, True))
    turn = paddle.sign(linalg.det(left) * linalg.det(right)).reshape([2, 1, 1])
    return paddle.concat([left[:, :, :2], left[:, :, 2:] * turn], 2) @ right


@case(x=floats(3, 3), refused="depends on the signs")
def projection_on_eigenvectors(x):
    return x @ linalg.eigh(x)[1]


@case(x=floats((2, 1, 3), (5, 3, 1), (3, 4, 2)), square=floats(2, (4, 5, 1), (4, 5, 1)))
def vectors_whose_signs_cancel(x, square):
    left, _, right = linalg.svd(x)
    values, vectors = linalg.eigh(square)
    settled = left * paddle.sign(left[:, :1])
    return left @ right, settled, right.abs(), paddle.matmul(vectors * values.exp().unsqueeze(1), vectors, False, True)


RANK_TWO = [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [0.0, 1.0, 0.0], [1.0, 3.0, 3.0]]


@case(x=given([RANK_TWO, [[0.0] * 3] * 4]))
def all_vectors_of_singular_matrices(x):
    left, values, right = linalg.svd(x, full_matrices=True)
    return (
        paddle.matmul(left, left, True),
        paddle.matmul(right, right, True),
        (left[:, :, :3] * values[:, None]) @ right,
    )


@case(x=floats((2, 1), 5, 3), flat=given(RANK_TWO))
def pseudo_inverses(x, flat):
    square = paddle.matmul(x, x, True) + paddle.eye(3)
    return linalg.pinv(x), linalg.pinv(flat.T, 1e-5), linalg.pinv(square, hermitian=True)


@case(x=floats(2, (6, 2), 3), y=floats(2, (6, 2), (2, 1)))
def least_squares(x, y):
    return linalg.lstsq(x, y, driver="gels")[:2], linalg.lstsq(x, y)[:3], linalg.lstsq(x[0], y[0], driver="gelsd")


@case(x=given(RANK_TWO), y=floats(4, (2, 1)))
def least_squares_without_full_rank(x, y):
    return linalg.lstsq(x, y, 1e-5, "gelss"), linalg.lstsq(x, y, 0.5, "gelsd")


@case(x=given([RANK_TWO, RANK_TWO]), bound=given([0.0, 2.0]), only="3")
def ranks_within_two_tolerances(x, bound):
    return (
        linalg.matrix_rank(x, atol=bound),
        linalg.matrix_rank(x, rtol=0.5),
        linalg.matrix_rank(x, atol=bound, rtol=0.01),
    )


@case(x=floats((3, 2, 2), (3, 3, 4), 3), y=floats((3, 2, 2), (3, 3, 4), 3))
def cross_along_the_first_axis_of_three(x, y):
    return paddle.cross(x, y)


@case(x=floats((2, 3), (5, 4)), y=floats((2, 3), (5, 4)))
def cross_of_slices(x, y):
    return paddle.cross(x[:, :3], y[:, :3])


@case(x=given([[1.0, 2.0, 3.0], [4.0, 0.0, 5.0], [6.0, 7.0, 8.0]]), b=floats(3, 2))
def zero_on_the_diagonal(x, b):
    return [paddle.linalg.triangular_solve(x, b, upper) for upper in (False, True)]


@case(x=floats((2, 2), 3, 3), b=floats((2, 3), 3), only="3")
def vectors_or_a_matrix_by_the_run(x, b):
    return paddle.linalg.solve(x + paddle.eye(3) * 9, b)


@case(x=floats(2, (5, 3), (3, 6)))
def factorisations(x):
    packed, swaps = paddle.linalg.lu(x)
    return [packed, swaps, *paddle.linalg.qr(x), *paddle.linalg.qr(x, "complete")]


@case(x=floats(2, 3, 3), b=floats(2, 3, 2), only="3")
def with_the_factors_of_lu(x, b):
    packed, swaps = paddle.linalg.lu(well_conditioned(x))
    solutions = [paddle.linalg.lu_solve(b, packed, swaps, trans) for trans in "NT"]
    return [*solutions, *paddle.linalg.lu_unpack(packed, swaps)]


@case(x=given([[[1.0, 2.0], [2.0, 4.0]], [[3.0, 0.0], [0.0, 0.5]], [[0.0, 0.0], [0.0, 0.0]]]))
def ranks(x):
    return paddle.linalg.matrix_rank(x), paddle.linalg.matrix_rank(x, 1.0), paddle.linalg.matrix_rank(x, hermitian=True)
