"""Cross products, einsum and linear algebra."""

import numpy as np

from tests.sweep import ALL, FLOATS, PaddleBug, call, each, exact, tensor

VECTOR, MATRIX, SCALAR = tensor("n"), tensor("n", "m"), tensor()
BOTH = each(False, True)
NUMBERS = (*FLOATS, "int64", "int32")
SOLVABLE = ("float32", "float64", "complex64")
DRIVERS = each("gels", "gelsy", "gelsd", "gelss")

EMPTY_SOLVE = PaddleBug("solve takes an empty batch of vectors for a matrix", lambda run: run.is_empty)
LSTSQ_BUGS = [
    PaddleBug("lstsq gives the rank of an empty system as an empty int64 tensor", lambda run: run.is_empty),
    PaddleBug("lstsq drops a batch of one from its solution", lambda run: run.sizes.get("b") == 1),
]


def well_conditioned(x):
    """A heavy antidiagonal, so that elimination has to swap rows."""
    return x + np.eye(x.shape[-1])[::-1] * 3 * x.shape[-1]


def heavy_diagonal(x):
    return x + np.eye(x.shape[-1]) * 3 * x.shape[-1]


def positive_definite(x):
    return heavy_diagonal(x @ x.swapaxes(-1, -2).conj())


def plain(*dims, then=None):
    return tensor(*dims, plain=True, then=then)


def squares(then=None):
    return each(plain("n", "n", then=then), plain("b", "n", "n", then=then))


def nearest_orthogonal(svd, x):
    left, _, right = svd(x)
    return left @ right


def picking(position):
    return lambda function, *arguments, **keywords: function(*arguments, **keywords)[position]


CALLS = [
    call("cross linalg.cross", tensor("n", "m", 3), tensor("n", "m", 3), axis=each(9, -1), dtypes=NUMBERS),
    call("cross", plain("n", "m"), plain("n", "m"), axis=each(9, 0), dtypes=ALL),
    call("cross", plain("n+2", "m+2"), plain("n+2", "m+2"), dtypes=["float32"]),
    call("vander", VECTOR, n=each(None, 0, 1, 4), increasing=BOTH, dtypes=NUMBERS),
    call("einsum", each("ij->", "ij->ji", "ij->j", "...j->...", "ij"), MATRIX, dtypes=NUMBERS),
    call("einsum", each("ii", "ii->i"), tensor("n", "n"), dtypes=NUMBERS),
    call(
        "einsum",
        each("ij,jk", "ij,jk->ijk", "ij,jk->", "ij,kl->il", "...j,jK->K..."),
        MATRIX,
        tensor("m", "k"),
        dtypes=NUMBERS,
    ),
    call("einsum", "bij,bjk,k->bi", plain("b", "n", "m"), plain("b", "m", 2), plain(2), dtypes=ALL),
    call("einsum", each("...i,...i->...", "ai,ai->ai"), MATRIX, tensor(1, "m"), dtypes=FLOATS),
    call("einsum", "bij,bjk->bik", plain("b", "n", "m"), plain("b", "m", 2), dtypes=NUMBERS),
    call("einsum", ",i->i", SCALAR, VECTOR, dtypes=FLOATS),
    call("linalg.inv linalg.det linalg.slogdet", squares(well_conditioned), dtypes=SOLVABLE),
    call(
        "linalg.det linalg.slogdet",
        each(exact([[1, 2], [2, 4]]), exact([[0, 0], [0, 1]]), exact([[1, np.nan], [2, 4]])),
        dtypes=FLOATS,
    ),
    call("linalg.triangular_solve", exact([[1, 2, 3], [4, 0, 5], [6, 7, 8]]), plain(3, 2), upper=BOTH, dtypes=FLOATS),
    call("linalg.inv linalg.cholesky", each(exact([[1, 2], [2, 4]]), exact([[1, 2], [np.nan, 4]])), dtypes=FLOATS),
    call("linalg.matrix_power", squares(well_conditioned), each(0, 1, 3, -2), dtypes=SOLVABLE),
    call("linalg.matrix_exp", squares(), dtypes=SOLVABLE),
    call(
        "linalg.solve", squares(well_conditioned), each(plain("n"), plain("n", 2), plain("b", "n", 1)), dtypes=SOLVABLE
    ),
    call(
        "linalg.solve", plain("b", "n", "n", then=well_conditioned), plain("b", "n"), dtypes=FLOATS, bugs=[EMPTY_SOLVE]
    ),
    call("linalg.solve", squares(well_conditioned), plain(2, "n"), left=False, dtypes=FLOATS),
    call(
        "linalg.triangular_solve",
        squares(heavy_diagonal),
        plain("n", 2),
        upper=BOTH,
        transpose=BOTH,
        unitriangular=BOTH,
        dtypes=SOLVABLE,
    ),
    call("linalg.cholesky", squares(positive_definite), upper=BOTH, dtypes=SOLVABLE),
    call("linalg.cholesky_solve", plain("n", 2), squares(heavy_diagonal), upper=BOTH, dtypes=SOLVABLE),
    call("linalg.cholesky_inverse", plain("n", "n", then=heavy_diagonal), upper=BOTH, dtypes=FLOATS),
    call("linalg.cond", squares(well_conditioned), p=each(None, "fro", "nuc", 1, -2, np.inf), dtypes=FLOATS),
    call("linalg.matrix_norm", plain(2, "n", "m"), p=each("nuc", 2, -2), keepdim=BOTH, dtypes=FLOATS),
    call("linalg.svdvals", each(plain("n", "m"), plain("b", "m", 2)), dtypes=SOLVABLE),
    call("linalg.svd", plain("n", "m"), full_matrices=BOTH, via=picking(1), dtypes=SOLVABLE),
    call("linalg.eigvalsh", squares(), UPLO=each("L", "U"), dtypes=SOLVABLE),
    call("linalg.eigh", squares(), via=picking(0), dtypes=FLOATS),
    call("linalg.svd linalg.eigh linalg.eig linalg.eigvals", plain(3, 3), dtypes=["float32"]),
    call("linalg.svd", each(plain("n", "m"), plain("b", "m", 2)), via=nearest_orthogonal, dtypes=FLOATS),
    call("linalg.pinv", each(plain(5, 3), plain("b", 2, 4), exact([[1, 2], [2, 4]])), rcond=1e-5, dtypes=FLOATS),
    call("linalg.svd_lowrank linalg.pca_lowrank", plain(4, 3), q=2, dtypes=["float32"]),
    call("linalg.qr", each(plain("n", "m"), plain("b", 4, 2)), mode=each("reduced", "complete", "r"), dtypes=SOLVABLE),
    call("linalg.lu", each(plain("n", "m"), plain("b", 4, 2)), get_infos=True, dtypes=SOLVABLE),
    call("linalg.lu", exact([[1, 2, 3], [2, 4, 6], [0, 0, 1]]), get_infos=True, dtypes=FLOATS),
    call("linalg.matrix_rank", each(plain(2, 4, 3), exact([[1, 2], [2, 4]])), tol=each(None, 1.1), dtypes=FLOATS),
    call("linalg.matrix_rank", plain(2, 3, 3), hermitian=True, tol=each(None, 1.1), dtypes=FLOATS),
    call(
        "linalg.lstsq",
        each(plain("n", 2), plain("n", "m")),
        plain("n", "k"),
        driver=DRIVERS,
        dtypes=FLOATS,
        bugs=LSTSQ_BUGS,
    ),
    call("linalg.lstsq", plain("b", 5, 3), plain("b", 5, 2), driver=DRIVERS, dtypes=FLOATS, bugs=LSTSQ_BUGS),
    call(
        "linalg.lu_unpack", each(plain(3, 3), plain(3, 5), plain(5, 3)), exact([2, 3, 3], "int32"), dtypes=["float32"]
    ),
    call(
        "linalg.lu_solve", plain(3, 2), plain(3, 3, then=heavy_diagonal), exact([2, 3, 3], "int32"), dtypes=["float32"]
    ),
    call("linalg.householder_product", plain(4, 3), plain(2), dtypes=FLOATS),
    call("linalg.ormqr", plain(4, 3), plain(3), plain(4, 4), left=BOTH, transpose=BOTH, dtypes=FLOATS),
]

EXCLUDED = {"it has no CPU kernel": "linalg.fp8_fp8_half_gemm_fused"}
