"""The kind of each attribute of Paddle's operators. Its default shows it, or else its name does."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from fluid.attributes import FLAG, NUMBER, REAL, REAL_OR_TEXT, TEXT, WHOLE, Kind
from fluid.read import eras

_BY_TYPE = {bool: FLAG, int: WHOLE, float: REAL, str: TEXT}


def _each(kind: Kind, names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), kind)


# For the attributes that have no default, or an empty list.
_BY_NAME = {
    **_each(
        WHOLE,
        """Axis axis beam_size channel_num contextLength dim dtype end_id forward frame_length groups high hop_length
        index index_num keep_top_k level low max_level min_level n n_fft new_dim nms_top_k normalized nshards num_rows
        onesided out_dtype post_nms_topN pre_nms_topN pyramid_height refer_level refer_scale seg_num shard_id
        win_size""",
    ),
    **_each(
        WHOLE.listed(),
        """anchors axes bool_values decrease_axes decrease_axis densities dilations dims ends expand_times int32_values
        int64_values kernel_size kernel_sizes kernels ksize none_axes offsets output_padding output_shape output_size
        output_sizes paddings repeat_times sections shape shifts starts steps strides target_lod target_shape tokens
        topks""",
    ),
    **_each(
        REAL,
        "delta epsilon eta max max_norm max_range min min_size nms_eta nms_thresh nms_threshold p score_threshold val",
    ),
    **_each(
        REAL.listed(),
        """anchor_sizes aspect_ratios fixed_ratios fixed_sizes fp16_values fp32_values fp64_values max_sizes min_sizes
        scale variance variances""",
    ),
    **_each(NUMBER.listed(), "values"),
    **_each(TEXT, "equation normalization pooling_type trans"),
    **_each(TEXT.listed(), "ex_states states"),
}

# Where the default or the name would mislead.
_EXCEPTIONS = {
    **_each(
        WHOLE.listed(),
        """dropout_nd.axis flip.axis full_int_array.value fused_transpose.axis logsumexp.axis median.axis nanmedian.axis
        nansum.axis reduce_sum_p.axis reverse.axis roll.axis slice_assign_p.axis slice_select_p.axis sparse_sum.axis
        spatial_transformer_resblock_xpu.groups std.axis transpose.axis transpose2.axis transpose_p.axis unique.axis
        unique_consecutive.axis var.axis variance.axis""",
    ),
    **_each(WHOLE, "conv1d_xpu.dilations conv1d_xpu.strides correlation.kernel_size"),
    **_each(
        REAL,
        """flash_attn_unpadded.scale flash_attn_varlen_qkvpacked.scale histogram.max histogram.min
        memory_efficient_attention.scale sparse_scale.scale variable_length_memory_efficient_attention.scale""",
    ),
    **_each(NUMBER, "fill_any.value fill_any_like.value fill_constant.value"),
    **_each(REAL_OR_TEXT, "allclose.atol allclose.rtol isclose.atol isclose.rtol"),
}


@lru_cache(maxsize=4096)
def kinds_of(operator_type: str) -> Mapping[str, Kind]:
    """By the attribute's name. Empty for an operator that is not Paddle's own, whose names may mean anything."""
    if not eras.is_known_operator(operator_type):
        return {}
    defaults = eras.defaults_of(operator_type, eras.NEWEST)
    shown = {name: kind for name, default in defaults.items() if (kind := _kind_of(default))}
    prefix = f"{operator_type}."
    exceptions = {key.removeprefix(prefix): kind for key, kind in _EXCEPTIONS.items() if key.startswith(prefix)}
    return {**_BY_NAME, **shown, **exceptions}


def _kind_of(default: Any) -> Kind | None:
    if not isinstance(default, list):
        return _BY_TYPE.get(type(default))
    item_kind = _kind_of(default[0]) if default else None
    return item_kind.listed() if item_kind else None
