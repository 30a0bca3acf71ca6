"""Faults of runtimes that are worked round as nodes are emitted. A target lists those that it has.

Code asks `scope.avoids(Quirk.NAME)`, and otherwise writes plain, standard ONNX. A fault that shows only across several
nodes is mended by one of the target's passes instead.
"""

from enum import Enum


class Quirk(Enum):
    # Missing kernels that a table of types cannot tell.
    NO_RANDOM_FROM_OPSET_22 = "it has no kernels for the Random operators from opset 22"
    NO_REGION_POOLING_FROM_OPSET_22 = "it has neither RoiAlign nor MaxRoiPool from opset 22"
    NO_FLOAT16_SCATTER_REDUCTION = "it loads a float16 ScatterElements with a reduction, but cannot run it"
    NO_FLOAT64_COSINE_OR_NORM = "its older releases have no Cos, ReduceL1 or ReduceL2 for float64"
    MULTIPLIES_ONLY_FLOAT32 = "its ReduceProd does not wrap integers around, and in older releases lacks float64"
    NO_WHERE_OF_TRUTHS = "it has no Where for truth values"
    SPLITS_FEW_TYPES = "its older releases split only floats and integers of 32 or 64 bits into a sequence"

    HAS_ONLY_USUAL_CELLS = "its recurrent layers ignore peepholes, or lack other activations than the usual ones"
    NO_MAX_ROI_POOL = "it has no MaxRoiPool"
    LOOPS_KEEP_THEIR_SHAPES = "what a loop carries must keep its shape, and so the boxes that are left cannot shrink"

    # Inputs on which it stops.
    CANNOT_REDUCE_NOTHING = "its older releases cannot reduce an empty axis"
    EINSUM_NEEDS_PAIRS = "it fails on an Einsum label that is summed within one operand"
    EINSUM_CRASHES_IF_EMPTY = "an Einsum of several steps can crash on an empty batch"
    TRANSPOSES_CUBIC_RESIZE = "its older releases move transposes through a cubic Resize, and then cannot load it"

    # Wrong answers.
    QUANTISES_INEXACTLY = "it has no exact QuantizeLinear, nor a division that is right to the last digit"
    ROUNDS_INTEGER_SUMS = "its ReduceSum rounds integers past 2 ** 53, and saturates where Paddle wraps around"
    LOG_SOFTMAX_HIDES_NAN = "its float64 LogSoftmax hides a sum that is NaN"
    COARSE_FLOAT32_DFT = "its float32 DFT loses several digits"
    MULTIPLIES_OUT_POWERS = "it multiplies out an exponent that is a single number, which rounds twice"
    SLICES_BACK_FROM_THE_LARGEST_END = "going backwards, it takes the largest end for the very front"
    DROPS_EXPAND_TO_NOTHING = "it drops an Expand from the size 1 to 0"
    FUSES_DIVISION_BY_ZERO = "it fuses a product with a division by 0, which makes 0 / 0 of an empty product 0"
    MISFUSES_VECTOR_PRODUCT = "it fuses a Transpose into a product with a vector, and then gets that wrong"
