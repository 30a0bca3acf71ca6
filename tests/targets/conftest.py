import shutil
from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest

from fluid_onnx import convert
from fluid_onnx.running.backend_process import Runtime
from fluid_onnx.targets import TARGETS
from tests.converting import ROOT


@pytest.fixture(scope="session")
def web_package():
    package = ROOT / "node_modules" / "onnxruntime-web"
    if not (shutil.which("node") and package.is_dir()):
        pytest.skip("it needs Node.js, and `npm install` in the clone")
    return package


@pytest.fixture(scope="session")
def runtime_of(request):
    """Gives the runtime that a target's files are checked in. Each starts once."""
    with ExitStack() as stack:

        @cache
        def started(target):
            if target == "web":
                request.getfixturevalue("web_package")
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(ROOT)
                return stack.enter_context(Runtime(TARGETS[target].backend, 120))

        yield started


@pytest.fixture
def assert_right(runtime_of, tmp_path):
    """Converts an example for a target, and holds every run there to Paddle's, with the file loaded once."""

    def check(example, target, **options):
        runtime = runtime_of(target)
        result = convert(example.path, tmp_path / "export" / "model.onnx", target=target, debug=True, **options)
        runs = zip(example.feeds, example.expected, strict=True)
        for feed, expected in list(runs)[: 1 if "input_shape" in options else None]:
            outputs = runtime.run(result.path, {each.name: feed[each.name] for each in result.inputs})
            for got, want in zip(outputs.values(), expected, strict=False):  # offsets come last
                if runtime.backend.describes_empty_tensors or want.size or got.size:
                    _assert_close(got, want, example.options)
        return result

    return check


def _assert_close(got, want, options):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if options.random:
        return
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
        return
    # The other runtimes have functions of their own, which are right to about 1e-4 of the largest value.
    share = max(options.rtol or 0, options.atol or 0, 1e-4, 2 * np.finfo(want.dtype).eps)
    np.testing.assert_allclose(got, want, rtol=0, atol=share * np.abs(want[np.isfinite(want)]).max(initial=0))
