"""Fluid's LSTM and GRU."""

from paddle.fluid import layers

from tests.harness import case, floats, ragged

LENGTHS = ([2, 0, 5, 1], [3])
SKEWED = [1, 2, 70, 1, 0, 20, 2, 1, 1]  # padded in several groups


@case(x=ragged(*LENGTHS, SKEWED, of=floats(2)))
def lstm_after_its_projection(x):
    gates = layers.fc(x, 8)
    return [layers.dynamic_lstm(gates, 8, use_peepholes=flag, is_reverse=flag)[0] for flag in (True, False)]


@case(x=ragged(*LENGTHS, of=floats(12)), h=floats((4, 1), 3), c=floats((4, 1), 3))
def lstm_states_and_activations(x, h, c):
    unusual = {"gate_activation": "tanh", "cell_activation": "relu", "candidate_activation": "identity"}
    return (
        layers.dynamic_lstm(x, 12, h, c, is_reverse=True)[0],
        layers.dynamic_lstm(x, 12, h, c, is_reverse=True),
        layers.dynamic_lstm(x, 12, **unusual)[0],
        layers.dynamic_lstm(x, 12, use_peepholes=False, **unusual),
    )


@case(x=ragged(*LENGTHS, of=floats(12)), h=floats((4, 1), 2), c=floats((4, 1), 3))
def lstmp(x, h, c):
    return (
        layers.dynamic_lstmp(x, 12, 2, h_0=h, c_0=c, is_reverse=True),
        layers.dynamic_lstmp(x, 12, 2, proj_activation="identity", cell_clip=0.4, proj_clip=0.2),
        layers.dynamic_lstmp(x, 12, 2, use_peepholes=False, proj_activation="relu", cell_activation="sigmoid")[0],
    )


@case(x=ragged(*LENGTHS, SKEWED, of=floats(2)))
def gru_after_its_projection(x):
    gates = layers.fc(x, 6)
    return [layers.dynamic_gru(gates, 2, is_reverse=flag, origin_mode=flag) for flag in (True, False)]


@case(x=ragged(*LENGTHS, of=floats(9)), h=floats((4, 1), 3))
def gru_states_and_activations(x, h):
    return (
        layers.dynamic_gru(x, 3, h_0=h, is_reverse=True, candidate_activation="relu"),
        layers.dynamic_gru(x, 3, h_0=h, gate_activation="tanh"),
        layers.dynamic_gru(x, 3, gate_activation="tanh", candidate_activation="identity", origin_mode=True),
        layers.dynamic_gru(x, 3, gate_activation="relu", candidate_activation="sigmoid", origin_mode=True),
    )


@case(x=ragged(*LENGTHS, of=floats(12, dtype="float64")))
def in_float64(x):
    return layers.dynamic_lstm(x, 12, dtype="float64")[0], layers.dynamic_gru(x, 4)


@case(x=floats((2, 3), 9), h=floats((2, 3), 3), c=floats((2, 3), 3))
def units(x, h, c):
    return (
        layers.gru_unit(x, h, 9),
        layers.gru_unit(x, h, 9, bias_attr=False, activation="relu", gate_activation="tanh", origin_mode=True),
        layers.lstm_unit(x, h, c, forget_bias=0.7),
    )
