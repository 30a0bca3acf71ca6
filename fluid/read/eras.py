"""What depends on the release that wrote a file: which release it was, and what its attributes default to."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fluid.errors import UsageError
from fluid.program import Release
from fluid.read.draft import Draft
from fluid.releases import RANK_0, dotted

PIR_RELEASES: dict[int, Release] = {1: (3, 0, 0), 2: (3, 1, 0), 3: (3, 2, 0), 4: (3, 3, 0)}

GRADIENT = re.compile("(_double|_triple)?_grad$")  # how the names of such operators end

LAST_FLUID: Release = (1, 8, 0)
NEWEST = max(PIR_RELEASES.values())


class _Revision(NamedTuple):
    """An entry of the op_version_map, which lists every versioned operator that its writer knew."""

    operator: str
    number: int
    first_with: Release
    last_without: Release


_FEATURE_SIGNS: dict[str, Release] = {"variable flags": (2, 2, 0), "variable attribute": (2, 4, 0)}
_REVISION_SIGNS = [
    _Revision("set_value", 3, first_with=(2, 2, 0), last_without=(2, 1, 0)),
    _Revision("lstsq", 1, first_with=(2, 4, 0), last_without=(2, 3, 0)),
    _Revision("set_value", 4, first_with=(2, 5, 0), last_without=(2, 5, 0)),
    _Revision("argsort", 1, first_with=(3, 0, 0), last_without=(2, 6, 0)),
]

_BOOKKEEPING = """op_role op_role_var op_device op_callstack op_namescope struct_name stop_gradient persistable
    trainable op_dist_attr chunk_id origin_id skip_eager_deletion_vars"""
_BACKEND_HINTS = """place place_type force_cpu use_cudnn use_mkldnn use_onednn use_quantizer use_addto workspace_size_MB
    exhaustive_search mkldnn_data_type onednn_data_type force_fp32_output x_data_format y_data_format Scale_in
    Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y is_sparse sparse is_distributed remote_prefetch
    grad_inplace trainer_id support_int8"""
_CALIBRATION_NOTES = """out_threshold out_min out_max with_quant_attr skip_quant quantization_type activation_bits
    weight_bits"""
_IRRELEVANT = frozenset(f"{_BOOKKEEPING} {_BACKEND_HINTS} {_CALIBRATION_NOTES}".split())
# Executor flags; the calibrated range of a slot, or of a variable.
_IRRELEVANT_PATTERN = re.compile(r"@\w+@|[A-Za-z]+\d+_threshold|.+\.(min|max)")


@lru_cache(maxsize=4096)
def is_irrelevant(operator_type: str, attribute: str) -> bool:
    """Tell whether an attribute can never change what the operator computes on a CPU."""
    if attribute == "bit_length":  # calibration also notes it on the operators that it measured
        return "quant" not in operator_type
    return attribute in _IRRELEVANT or _IRRELEVANT_PATTERN.fullmatch(attribute) is not None


@cache
def _table() -> dict[str, dict[str, Any]]:
    """Each operator's defaults in "all" eras, those that differ in one ("1.x"), and "since" when it exists."""
    table: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_name("defaults.json").read_bytes())
    return table


@lru_cache(maxsize=4096)
def defaults_of(operator_type: str, release: Release) -> dict[str, Any]:
    """Return the values that Paddle gives to the attributes that a file leaves out. A gradient has its operator's."""
    entry = _table().get(GRADIENT.sub("", operator_type), {})
    return {**entry.get("all", {}), **entry.get(f"{min(release[0], 3)}.x", {})}


def is_known_operator(name: str) -> bool:
    """Tell whether a name already means an operator in Fluid's vocabulary."""
    return name in _table()


def is_new_in_3(name: str) -> bool:
    """Tell whether a protobuf operator came after 2.6, and so has PIR's names for its slots."""
    return bool(_table().get(name, {}).get("since") == 3)


def stated_release(version: int) -> Release | None:
    """Decode a protobuf program's version field. Old releases and builds from source leave it at 0."""
    if not 1_000_000 <= version < 100_000_000:
        return None
    return version // 1_000_000, version // 1000 % 1000, version % 1000


def possible_releases(draft: Draft, revisions: Mapping[str, int], features: set[str]) -> tuple[Release, Release]:
    """The earliest and the latest release that can have written a protobuf program that states none.

    `revisions` is its op_version_map, and `features` are the parts of the format in `_FEATURE_SIGNS` that it uses.
    """
    found = [sign for sign in _REVISION_SIGNS if revisions.get(sign.operator, 0) >= sign.number]
    signs = [(2, 0, 0) if revisions else LAST_FLUID, *_operator_signs(draft)]
    signs += [_FEATURE_SIGNS[feature] for feature in features]
    signs += [sign.first_with for sign in found]
    earliest = max(signs)
    if earliest == LAST_FLUID:
        return LAST_FLUID, LAST_FLUID
    limits = [sign.last_without for sign in _REVISION_SIGNS if revisions and sign not in found]
    return earliest, min((limit for limit in limits if limit >= earliest), default=NEWEST)


def _operator_signs(draft: Draft) -> Iterator[Release]:
    for operator in draft.block.walk():
        if _table().get(operator.type, {}).get("since") == 2:
            yield 2, 0, 0
        is_reduction = operator.type == "mean" or operator.type.startswith("reduce_")
        if is_reduction and any(draft.variables[name].shape == () for name in operator.output_names()):
            yield RANK_0.since


def take_release(draft: Draft, version: str, path: Path) -> None:
    """Take the user's word for the release of a file that states none."""
    match = re.fullmatch(r"([1-9])\.([0-9]{1,2})(?:\.([0-9]{1,3}))?", str(version))
    if not match:
        raise UsageError(f"--paddle_version is {version!r}, but must be a release such as 1.8 or 2.4.2.")
    major, minor, patch = (int(part or 0) for part in match.groups())
    if not draft.release_is_stated:
        draft.release = draft.latest_release = major, minor, patch
        draft.release_is_stated = True
    elif draft.release[:2] != (major, minor):
        raise UsageError(
            f"{path}: --paddle_version is {version}, but the file says that Paddle {dotted(draft.release)} wrote it. "
            "Leave the flag out."
        )
