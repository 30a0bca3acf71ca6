"""Recurrent layers on padded batches, and their decoders."""

import paddle
from paddle import nn

from tests.harness import case, floats, given, ints, weight

BATCH = {"x": floats((3, 1), (4, 6), 3), "lengths": given([4, 1, 2], [5])}


class Layers(nn.Layer):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.LayerList(layers)

    def forward(self, x, lengths):
        return [(layer(x), layer(x, sequence_length=lengths)) for layer in self.layers]


@case(**BATCH, jit=True)
def lstm():
    return Layers(nn.LSTM(3, 2), nn.LSTM(3, 2, num_layers=2, direction="bidirect", dropout=0.5))


@case(**BATCH, jit=True)
def gru():
    return Layers(nn.GRU(3, 2, num_layers=3), nn.GRU(3, 2, direction="bidirect"))


@case(**BATCH, jit=True)
def simple_rnn():
    return Layers(nn.SimpleRNN(3, 2, num_layers=2), nn.SimpleRNN(3, 2, direction="bidirect", activation="relu"))


class FromStates(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 2, num_layers=2, direction="bidirect", time_major=True)
        self.gru = nn.GRU(3, 2, num_layers=2, direction="bidirect", time_major=True)
        self.rnn = nn.SimpleRNN(3, 2, num_layers=2, direction="bidirect", time_major=True)

    def forward(self, x, h, c, lengths):
        return self.lstm(x, (h, c), lengths), self.gru(x, h, lengths), self.rnn(x, h, lengths)


@case(
    x=floats((4, 2), (3, 1), 3), h=floats(4, (3, 1), 2), c=floats(4, (3, 1), 2), lengths=given([3, 0, 2], [2]), jit=True
)
def initial_states_and_an_empty_sequence():
    return FromStates()


@case(**BATCH, jit=True, only="2.6")
def layers_of_cells():
    return Layers(nn.RNN(nn.LSTMCell(3, 2), is_reverse=True), nn.BiRNN(nn.GRUCell(3, 2), nn.SimpleRNNCell(3, 2)))


@case(x=floats((4, 1), (5, 1), 4), lengths=given([4, 1, 0, 3], [1]))
def viterbi(x, lengths):
    return [paddle.text.viterbi_decode(x, weight(4, 4), lengths, flag) for flag in (True, False)]


@case(lengths=ints((3, 5), high=6))
def sequence_mask(lengths):
    mask = nn.functional.sequence_mask
    return mask(lengths), mask(lengths, 4, "float32"), mask(lengths, paddle.shape(lengths)[0].astype("int32"), "bool")


@case(ids=ints((4, 1), (2, 3), 3, dtype="int32"), parents=ints((4, 1), (2, 3), 3, high=3, dtype="int32"))
def gather_tree(ids, parents):
    return nn.functional.gather_tree(ids, parents)


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding, self.cell, self.scores = nn.Embedding(6, 3), nn.LSTMCell(3, 4), nn.Linear(4, 6)

    def forward(self, h):
        decoder = nn.BeamSearchDecoder(self.cell, 0, 1, 2, self.embedding, self.scores)
        return nn.dynamic_decode(decoder, (h, h * 0.5), max_step_num=4, is_test=True, return_length=True)[::2]


@case(h=floats((2, 3), 4), only="2.6", warns="changes its type")
def dynamic_decode(h):
    return Translator()(h)
