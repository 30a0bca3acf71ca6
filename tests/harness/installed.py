"""The Paddle that this Python has."""

import contextlib
import functools
import os
import warnings
import zlib  # noqa: F401  Paddle 2.6.2 brings a zlib of its own, which crashes Python's if it is loaded first.
from unittest import mock

FLUID, PDMODEL, PIR = "1.8.5", "2.6.2", "3"


@contextlib.contextmanager
def quiet():
    """Hide warnings, and what Paddle's C++ and its subprocesses write to standard error."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


@functools.lru_cache(maxsize=None)
def import_paddle():
    """Import Paddle in silence, and return it."""
    with quiet(), mock.patch.dict(os.environ, GLOG_minloglevel="2", OMP_NUM_THREADS="1"):
        import paddle

        if paddle.__version__.startswith("1."):
            import paddle.fluid
        else:
            paddle.disable_signal_handler()
        if paddle.__version__.startswith("3."):  # after a loop that never runs, this pass overwrites the loop's input
            paddle.set_flags({"FLAGS_pir_apply_inplace_pass": False})
    return paddle


def release():
    """Name the installed release as test ids and folders of recordings do."""
    version = import_paddle().__version__
    return PIR if version.startswith("3.") else version


def framework():
    """Return `paddle.fluid`, or what it was renamed to."""
    paddle = import_paddle()
    return paddle.fluid if release() == FLUID else paddle.base
