"""Export an example, run it in onnxruntime, and hold the results to Paddle's."""

import contextlib
import re
import tempfile
from pathlib import Path

import numpy as np

from tests.harness.building import build
from tests.harness.cases import Options
from tests.harness.inputs import lod_names

OPSETS = (11, 13, 17, 27)
DEFAULT_OPSET = 17
TOLERANCE = 1e-5
FLOAT16_TOLERANCE = 2 * float(np.finfo("float16").eps)


def check(function, opsets=(DEFAULT_OPSET,), **inputs_and_options):
    """Build one case with the installed Paddle, and `compare` it."""
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory() as folder:
        return compare(build(function, folder, **inputs_and_options), opsets)


def compare(example, opsets=OPSETS, **convert_arguments):
    """Check the export at each opset, then with its sizes fixed. Return the ModelProto of the highest opset."""
    __tracebackhide__ = True
    import fluid_onnx

    options, model = example.options, None
    usual = max(DEFAULT_OPSET if DEFAULT_OPSET in opsets else max(opsets), options.opset or 0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")

        def export(opset, **more):
            result = fluid_onnx.convert(example.path, path, opset_version=opset, **convert_arguments, **more)
            for text in undeclared_warnings(result.warnings, options):
                raise AssertionError(f"the case does not declare this warning: {text}")

        if options.refused:
            error = _refusal(fluid_onnx.UnsupportedError, export, usual)
            if options.refused not in str(error):
                raise AssertionError(f"the refusal should say '{options.refused}', and says: {error}")
            return None
        for opset in sorted({*opsets, options.opset or usual}):
            with _labelled(f"opset {opset}"):
                if opset < (options.opset or 0):
                    needed = _refusal(fluid_onnx.OpsetError, export, opset).needed
                    if needed != options.opset:
                        raise AssertionError(f"the converter asks for opset {needed}, the case for {options.opset}")
                else:
                    export(opset)
                    model = _check_runs(path, example, range(len(example.feeds)))
        shapes = None if "input_shape" in convert_arguments else _shapes_to_fix(model, example.feeds[0])
        if shapes:
            with _labelled(f"opset {usual}, input_shape={shapes}"):
                export(usual, input_shape=shapes)
                _check_runs(path, example, [0])
    return model


def assert_matches(got, want, rtol=None, atol=None):
    """Hold one array to another by the rules that outputs are held to."""
    __tracebackhide__ = True
    problem = difference(np.asarray(got), np.asarray(want), Options(rtol=rtol, atol=atol, reason="the caller's"))
    if problem:
        raise AssertionError(problem)


@contextlib.contextmanager
def _labelled(label):
    __tracebackhide__ = True
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"{label}: {error}").with_traceback(error.__traceback__) from None
    except Exception as error:
        raise AssertionError(f"{label}: {type(error).__name__}: {error}") from error


def _refusal(kind, export, opset):
    try:
        export(opset)
    except kind as error:
        return error
    raise AssertionError(f"the model converted, where the case expects {kind.__name__}")


def _shapes_to_fix(model, feed):
    """Return nothing for sequences, or where no size is dynamic."""
    inputs = model.graph.input
    is_static = all(dim.HasField("dim_value") for each in inputs for dim in each.type.tensor_type.shape.dim)
    if is_static or any(name.endswith((".lod", ".lod0")) for name in feed):
        return None
    return {each.name: feed[each.name].shape for each in inputs}


def undeclared_warnings(warnings, options):
    return [text for text in warnings if not (options.warns and re.search(options.warns, text))]


def open_session(path):
    """With onnxruntime's default optimisation, as users run it."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 4
    return onnxruntime.InferenceSession(str(path), settings, providers=["CPUExecutionProvider"])


def _check_runs(path, example, runs):
    __tracebackhide__ = True
    import onnx

    session = open_session(path)
    model = onnx.load(path)
    for run in runs:
        with _labelled(f"run {run}"):
            feed = {each.name: example.feeds[run][each.name] for each in session.get_inputs()}
            results = session.run(None, feed)
            problems = list(_differences(model.graph, results, example, run))
            problems = problems or list(false_declarations(model.graph, feed, results))
            if problems:
                raise AssertionError("\n".join(problems))
    return model


def _differences(graph, results, example, run):
    expected, names = example.expected[run], [output.name for output in graph.output]
    if len(results) < len(expected):
        yield f"there are {len(results)} outputs, and Paddle gives {len(expected)}"
        return
    extras = dict(zip(names[len(expected) :], results[len(expected) :]))
    for index, (name, got, want) in enumerate(zip(names, results, expected)):
        problem = difference(got, want, example.options)
        if problem:
            yield f"output {index}: {problem}"
        lod = example.lods[run][index]
        for lod_name, offsets in zip(lod_names(name, len(lod)), lod):
            found = extras.pop(lod_name, None)
            if found is None or found.dtype != "int64" or found.tolist() != offsets:
                yield f"output {index}: '{lod_name}' is {'missing' if found is None else repr(found)}, not {offsets}"
    for name, offsets in extras.items():
        if offsets.size:  # empty offsets say that this run gave no sequence
            yield f"Paddle gives nothing like the output '{name}'"


def difference(got, want, options):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)}, where Paddle gives {want.dtype}{list(want.shape)}"
    if options.random:
        return None
    wrong, error = got != want, ""
    if want.dtype.kind == "f":
        usual = FLOAT16_TOLERANCE if want.dtype == "float16" else TOLERANCE
        wide_got, wide_want = got.astype("float64"), want.astype("float64")
        magnitude = np.abs(wide_want[np.isfinite(wide_want)]).max(initial=0)
        rtol = usual if options.rtol is None else options.rtol
        atol = usual * min(1, magnitude) if options.atol is None else options.atol
        wrong = ~np.isclose(wide_got, wide_want, rtol, atol, equal_nan=True)
        error = f" by up to {np.abs(wide_got[wrong] - wide_want[wrong]).max(initial=0):.3g}"
    if not wrong.any():
        return None
    first = np.argwhere(wrong)[0].tolist()
    return (
        f"{wrong.sum()} of {want.size} values in {want.dtype}{list(want.shape)} differ{error}, "
        f"from {first} on: {got[wrong][:4]}, where Paddle gives {want[wrong][:4]}"
    )


def false_declarations(graph, feed, results):
    """Other runtimes trust what a file declares, down to two sizes with one name being equal."""
    from onnx.helper import tensor_dtype_to_np_dtype

    symbols = {}
    for each in graph.input:
        for dim, size in zip(each.type.tensor_type.shape.dim, np.shape(feed.get(each.name))):
            symbols.setdefault(dim.dim_param, set()).add(size)

    def agrees(dim, size):
        if dim.dim_param:
            return size in symbols.setdefault(dim.dim_param, {size})
        return not dim.HasField("dim_value") or dim.dim_value == size

    for index, (output, result) in enumerate(zip(graph.output, results)):
        declared = output.type.tensor_type
        dims = declared.shape.dim
        fits = not declared.HasField("shape") or (len(dims) == result.ndim and all(map(agrees, dims, result.shape)))
        if not fits or tensor_dtype_to_np_dtype(declared.elem_type) != result.dtype:
            sizes = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or "?" for dim in dims]
            yield (
                f"output {index}: declared {tensor_dtype_to_np_dtype(declared.elem_type)}{sizes}, "
                f"but is {result.dtype}{list(result.shape)}"
            )
