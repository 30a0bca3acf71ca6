"""An attribute of the wrong kind is refused, and one of the kind that Paddle declares never is."""

import pytest

from fluid.errors import ModelError
from fluid.program import Operator
from fluid.read.attribute_kinds import kinds_of

# A value for each type of the protobuf format that holds plain data.
SAMPLES = {0: 1, 1: 0.5, 2: "a", 3: [1], 4: [0.5], 5: ["a"], 6: True, 7: [True], 9: 1, 11: [1], 12: [0.5], 15: 0.5}


def read(operator_type, name, value, **options):
    return Operator(operator_type, attrs={name: value}, kinds=kinds_of(operator_type)).attr(name, **options)


def test_every_attribute_may_hold_what_the_installed_paddle_declares(paddle):
    declared = [
        (proto.type, attr.name, SAMPLES[attr.type])
        for proto in paddle.base.framework.get_all_op_protos()
        for attr in proto.attrs
        if attr.type in SAMPLES and attr.name in kinds_of(proto.type)
    ]
    assert len(declared) > 1000
    for operator_type, name, value in declared:
        assert read(operator_type, name, value) == value


@pytest.mark.parametrize(
    ("operator_type", "name", "value"),
    [
        ("softmax", "axis", "last"),
        ("softmax", "axis", 0.5),
        ("softmax", "axis", [1]),
        ("transpose2", "axis", 1),
        ("conv2d", "strides", [1, None]),
        ("conv2d", "data_format", 0),
    ],
)
def test_a_wrong_kind_is_refused(operator_type, name, value):
    with pytest.raises(ModelError, match=f"its attribute '{name}' is .*, but must be"):
        read(operator_type, name, value)


def test_a_whole_float_is_taken_as_an_integer():
    assert type(read("softmax", "axis", 2.0)) is int


def test_one_item_may_stand_for_a_list_where_the_reader_takes_both():
    assert read("transpose2", "axis", 1, any_length=True) == 1


def test_a_custom_operator_may_mean_anything_by_a_name():
    assert read("my_operator", "axis", "last") == "last"
