"""Recorded cases in each target: they match Paddle there, or are refused. `--deep` runs them all."""

import pytest

from fluid_onnx import UnsupportedError
from tests.harness import recorded
from tests.harness.cases import families
from tests.harness.installed import FLUID, PDMODEL
from tests.harness.recordings import read_family

# Each has something that a runtime lacks or gets wrong.
EVERYWHERE = """
    1.8.5-layers-activations 1.8.5-layers-normalisation 1.8.5-layers-resizing 1.8.5-tensors-slices
    1.8.5-quantisation-frozen_layers 1.8.5-detection-retinanet_head
    2.6.2-activations-at_thresholds 2.6.2-creation-triangles 2.6.2-detection-plain_nms 2.6.2-layers-products
    2.6.2-linalg-products 2.6.2-quantisation-halves_and_limits 2.6.2-recurrent-gru 2.6.2-recurrent-lstm
    2.6.2-resizing-other_ranks 2.6.2-resizing-nearest 2.6.2-tempting-shifts_that_cancel
    2.6.2-signal-real_transforms_dynamic 2.6.2-indexing-index_smaller_than_its_tensor
    2.6.2-detection-nms_of_many_classes
""".split()  # noqa: SIM905
WITH_DYNAMIC_LOOPS = """
    1.8.5-control-array_filled_by_a_counter 1.8.5-control-array_of_several_shapes 1.8.5-control-beam_search
    1.8.5-control-static_rnn 1.8.5-control-array_of_several_widths
    1.8.5-control-array_read_and_written_anywhere 1.8.5-control-dynamic_rnn 1.8.5-detection-mask_rcnn_head
    1.8.5-detection-no_proposals 1.8.5-recurrent-lstm_states_and_activations 1.8.5-sequences-pool_nested
    1.8.5-recurrent-gru_after_its_projection 2.6.2-control-popped_and_overwritten 2.6.2-control-swapped
    2.6.2-control-appended_in_several_shapes 2.6.2-detection-no_regions 2.6.2-sorting-modes
""".split()  # noqa: SIM905
CHOSEN = [
    *((target, name) for target in ("openvino", "opencv", "web", "tensorrt") for name in EVERYWHERE),
    *((target, name) for target in ("openvino", "opencv", "web") for name in WITH_DYNAMIC_LOOPS),
    *(("tensorrt", name) for name in ("1.8.5-detection-multiclass_nms", "2.6.2-detection-nms_of_shared_boxes")),
    ("opencv", "2.6.2-arithmetic-bits_uint8"),
    ("web", "2.6.2-pooling-ceil_mode"),
]

# What docs/runtimes.md says that no rewrite mends.
NAN_ORDER = {"2.6.2-sorting-nan_sorts_last"}
SPECIAL_VALUES = {
    "2.6.2-arithmetic-special_values",
    "2.6.2-functions-sign_of_nan",
    "2.6.2-functions-special_values",
    "2.6.2-reductions-logsumexp_of_infinities",
}
EMPTY_INPUTS = {"2.6.2-tempting-reshapes_of_an_empty_inner_axis"}
TIED_SCORES = {
    "1.8.5-detection-multiclass_nms",
    "2.6.2-detection-nms_of_boxes_by_class",
    "2.6.2-detection-nms_of_shared_boxes",
}
OVERHANGS = {"2.6.2-pooling-kernel_longer_than_input", "2.6.2-pooling-window_longer_than_the_input"}
KNOWN_DIFFERENCES = {
    "openvino": {
        *NAN_ORDER,
        *SPECIAL_VALUES,
        *EMPTY_INPUTS,
        *TIED_SCORES,
        *OVERHANGS,
        "2.6.2-arithmetic-division_at_the_limits_of_int32",
    },
    "opencv": {*NAN_ORDER, *SPECIAL_VALUES, *EMPTY_INPUTS, "2.6.2-functions-tiny_arguments"},
    "web": NAN_ORDER,
    "tensorrt": set(),
}


def example_named(name, folder):
    return recorded(*name.split("-"), folder / "model")


@pytest.mark.parametrize(("target", "name"), CHOSEN)
def test_it_converts_and_matches(target, name, assert_right, tmp_path):
    assert_right(example_named(name, tmp_path), target)


@pytest.mark.parametrize(
    "name", ["1.8.5-control-beam_search", "2.6.2-indexing-gathers_along_an_axis", "2.6.2-recurrent-gru"]
)
def test_fixed_sizes_do_not_mislead_openvino(name, assert_right, tmp_path):
    example = example_named(name, tmp_path)
    shapes = {name: array.shape for name, array in example.feeds[0].items() if ".lod" not in name}
    assert_right(example, "openvino", input_shape=shapes)


@pytest.mark.parametrize("target", KNOWN_DIFFERENCES)
@pytest.mark.parametrize("release", [FLUID, PDMODEL])
def test_every_case_matches_or_is_refused(target, release, assert_right, tmp_path, request):
    if not request.config.getoption("--deep"):
        pytest.skip("`make targets` runs it")
    names = [f"{release}-{family}-{case}" for family in families(release) for case in read_family(release, family)]
    refused, faults = [], {}
    for name in sorted(set(names) - KNOWN_DIFFERENCES[target]):
        try:
            assert_right(example_named(name, tmp_path / name), target)
        except UnsupportedError:
            refused.append(name)
        except Exception as error:
            faults[name] = str(error)[:300]
    assert not faults
    assert len(refused) < len(names) / 2
