"""Every case in tests/cases, under every release that it applies to."""

from dataclasses import replace

import pytest

from fluid.read.desc import program_desc_class
from fluid.read.load import load_program
from fluid_onnx.ops import node_maker
from tests.harness import compare, recorded
from tests.harness.apart import save_named_case
from tests.harness.building import run_saved_case
from tests.harness.cases import families, load_family
from tests.harness.installed import FLUID, PDMODEL, PIR
from tests.harness.recordings import read_family
from tests.harness.stamps import unstamped
from tests.tiny_models import add_op, add_var, combined, write


def case_names(release, family):
    """A case without a recording is listed, and so is a recording without a case: each must fail."""
    if release == PIR:
        return list(load_family(release, family))
    in_source = unstamped(release, family) if release == FLUID else load_family(release, family)
    return list(dict.fromkeys([*read_family(release, family), *in_source]))


def find_cases():
    """Return the cases, and the families that cannot be read, which should not stop the others."""
    cases, broken = [], []
    for release in (FLUID, PDMODEL, PIR):
        for family in families(release):
            try:
                cases += [(release, family, name) for name in case_names(release, family)]
            except Exception as error:
                broken.append(((release, family, "all"), error))
    return cases, dict(broken)


CASES, BROKEN = find_cases()


def example_of(release, family, name, folder):
    if release == PIR:
        save_named_case(family, name, folder)
        return run_saved_case(load_family(release, family)[name], folder)
    example = recorded(release, family, name, folder)
    if release == FLUID:
        return example
    return replace(example, options=load_family(release, family)[name].options.under(release))


@pytest.mark.parametrize("key", [*CASES, *BROKEN], ids="-".join)
def test_case(key, tmp_path):
    if key in BROKEN:
        raise BROKEN[key]
    compare(example_of(*key, tmp_path))


def test_sync_batch_norm_is_batch_norm(tmp_path):
    """Paddle runs it only on GPUs, where it differs in training alone."""
    example = example_of(PDMODEL, "normalisation", "batch", tmp_path)
    program = load_program(example.path).path
    message = program_desc_class().FromString(program.read_bytes())
    for op in message.blocks[0].ops:
        op.type = op.type.replace("batch_norm", "sync_batch_norm")
    program.write_bytes(message.SerializeToString())
    assert "sync_batch_norm" in {operator.type for operator in load_program(program).block.walk()}
    compare(example)


def test_rms_norm_by_its_earlier_names(tmp_path):
    """Until Paddle 3.3, `fused_rms_norm_quant` was called `rms_norm`. Only GPU builds of 2.6 can save it."""
    example = example_of(PIR, "fused", "norms_of_sums", tmp_path / "pir")
    path = example.path / "model.json"
    path.write_text(path.read_text().replace("1.fused_rms_norm_quant", "1.rms_norm"))
    compare(example, [17])

    program = load_program(example.path)
    saved = next(operator for operator in program.block.walk() if operator.type == "fused_rms_norm_quant")
    weights = {
        slot: program.variables[saved.inputs[slot][0]].stored.load() for slot in ("Bias", "NormWeight", "NormBias")
    }
    message = program_desc_class()()
    block = message.blocks.add(idx=0, parent_idx=-1)
    for name, array in weights.items():
        add_var(block, name, array.shape, persistable=True)
    for column, (given, result) in enumerate([("x", "normed"), ("y", "sum")]):
        add_var(block, given, (-1, -1, 8))
        add_var(block, result, (-1, -1, 8))
        add_op(block, "feed", {"X": "feed"}, {"Out": given}, col=column)
    inputs = {"x": "x", "residual": "y", "bias": "Bias", "norm_weight": "NormWeight", "norm_bias": "NormBias"}
    add_op(block, "rms_norm", inputs, {"out": "normed", "residual_out": "sum"}, **saved.attrs)
    for column, result in enumerate(["normed", "sum"]):
        add_op(block, "fetch", {"X": result}, {"Out": "fetch"}, col=column)
    folder = write(tmp_path / "desc", {"m.pdmodel": message, "m.pdiparams": combined(weights)})
    compare(replace(example, path=folder, expected=[outputs[:2] for outputs in example.expected]), [17])


def converted_models(root):
    """Yield the folder of each recorded model, and of each that only Paddle 3 can make, unless it is refused."""
    for number, (release, family, name) in enumerate(CASES):
        folder = root / str(number)
        if release == PIR:
            case = load_family(release, family)[name]
            if case.only and not case.options.under(release).refused:
                save_named_case(family, name, folder)
                yield folder
        elif read_family(release, family).get(name) and not example_of(release, family, name, folder).options.refused:
            yield folder


def test_every_maker_has_a_case(tmp_path):
    tested = {operator.type for folder in converted_models(tmp_path) for operator in load_program(folder).block.walk()}
    untested = sorted(set(node_maker) - tested - {"sync_batch_norm", "rms_norm"})
    assert not untested, f'no recorded case, and no case with only="3", contains: {", ".join(untested)}'
