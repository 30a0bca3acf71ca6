"""All that running and judging a model need to know about Paddle's operators, by Fluid's names for them."""

from __future__ import annotations

import functools
from enum import Enum
from fnmatch import fnmatchcase

from fluid.program import Operator


class Trait(Enum):
    """Each value lists the operators that have the trait. A `*` stands for any letters."""

    # Its results hold the values of its data inputs.
    MOVES = """
        assign assign_out cast concat expand* flatten* gather gather_nd lod_reset lod_tensor_to_array pad
        read_from_array reorder_lod_tensor_by_rank reshape* scale select_input sequence_concat sequence_enumerate
        sequence_erase sequence_expand* sequence_pad sequence_reshape sequence_reverse sequence_slice sequence_unpad
        share_data slice split squeeze* stack strided_slice tile transpose* unsqueeze* unstack where write_to_array
    """
    # It moves them too, but for an offset.
    SHIFTS = "elementwise_add elementwise_sub"
    CONVOLVES = "*conv2d* *conv3d*"
    DRAWS = """
        *random* randint randperm bernoulli multinomial binomial sampling_id gumbel_softmax poisson gaussian_inplace
        exponential standard_gamma dirichlet top_p_sampling
    """

    # It gives the places of the largest or smallest keys along an axis.
    RANKS = "arg_max arg_min argsort top_k top_k_v2 kthvalue median nanmedian mode cummax cummin"
    # It gives rows of a class, a score and a box.
    SUPPRESSES = "multiclass_nms* matrix_nms locality_aware_nms retinanet_detection_output"
    # It gives the best paths through scores.
    DECODES = "beam_search* crf_decoding viterbi_decode ctc_align"
    # Its result jumps where a float crosses a threshold.
    STEPS = """
        less_* greater_* equal equal_all not_equal isclose allclose floor ceil round rint trunc* sign elementwise_mod
        elementwise_floordiv elementwise_heaviside thresholded_relu hard_shrink searchsorted histogram unique*
        max_pool?d_with_index nms *_proposals* yolo_box roi_pool psroi_pool
    """
    # It rounds to a few levels.
    QUANTISES = "fake_*quantize_* quantize_linear"

    # Its results are shares of 1.
    GIVES_SHARES = "sigmoid hard_sigmoid softmax sequence_softmax"
    # Runtimes approximate it to an absolute error, however small its results are.
    SATURATES = "sigmoid hard_sigmoid logsigmoid swish silu swiglu gelu elu selu celu softplus soft_relu mish"

    # It runs many steps, each of which builds on the rounding of the last.
    RECURS = "gru lstm lstmp rnn cudnn_lstm fusion_gru fusion_lstm"

    # It adds up as many terms as its input has for each of its results.
    REDUCES = """
        pool?d lp_pool2d spp mean reduce_mean reduce_sum reduce_prod reduce_as nansum var std p_norm frobenius_norm
        l1_norm squared_l2_norm dist dot logsumexp sequence_pool segment_pool
    """
    # It adds up all that lies along an axis, or a group of axes, and keeps the shape.
    NORMALISES = "layer_norm instance_norm group_norm norm softmax log_softmax cumsum cumprod logcumsumexp"

    def fits(self, operator: Operator) -> bool:
        return self in traits_of(operator.type)


@functools.cache
def traits_of(operator_type: str) -> frozenset[Trait]:
    return frozenset(
        trait for trait in Trait if any(fnmatchcase(operator_type, pattern) for pattern in trait.value.split())
    )


def draws_random_numbers(operator: Operator) -> bool:
    if operator.type.startswith("dropout"):
        return not operator.attrs.get("is_test", True)
    return Trait.DRAWS.fits(operator)
