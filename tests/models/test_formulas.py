"""Each network against its formulas, written out again slowly: no batch, no mask, no bucket."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from matcher.models import build_network
from matcher.models.config import NetworkConfig
from matcher.models.gru import Gru
from matcher.models.registry import ARCHITECTURES

TURNS = [[5, 9, 3, 3, 7], [8], [2, 4, 6, 9, 3, 11, 12, 13, 14, 2, 4]]
SPEAKERS = [1, 2, 1]
REPLY = [9, 3, 15, 4, 9, 3]
LENGTH = 11


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def unit(x):
    return x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-4)


def linear(w, name, x):
    return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)


def gru(w, name, inputs, gates=None):
    state, states = np.zeros(w[f"{name}.cell.weight_hh_l0"].shape[1]), []
    for x in inputs:
        xr, xz, xn = np.split(w[f"{name}.cell.weight_ih_l0"] @ x + w[f"{name}.cell.bias_ih_l0"], 3)
        hr, hz, hn = np.split(w[f"{name}.cell.weight_hh_l0"] @ state + w[f"{name}.cell.bias_hh_l0"], 3)
        reset, update = sigmoid(xr + hr), 1 - sigmoid(xz + hz)
        state = update * np.tanh(xn + reset * hn) + (1 - update) * state
        states.append(state)
        if gates is not None:
            gates.append((update, reset))
    return np.array(states)


def distil(w, matrices, separate):
    images = np.zeros((len(matrices), LENGTH, LENGTH))
    for image, matrix in zip(images, matrices, strict=True):
        image[: matrix.shape[0], : matrix.shape[1]] = matrix
    kernels, features = w["distillation.convolution.weight"], []
    for number, (kernel, bias) in enumerate(zip(kernels, w["distillation.convolution.bias"], strict=True)):
        seen = images[[number * 2 // len(kernels)]] if separate else images
        cells = range(LENGTH - 2)
        feature = np.array(
            [[max(0, (seen[:, i : i + 3, j : j + 3] * kernel).sum() + bias) for j in cells] for i in cells]
        )
        features += [feature[i : i + 3, j : j + 3].max() for i in cells[::3] for j in cells[::3]]
    return np.tanh(linear(w, "distillation.dense", np.array(features)))


def attend(w, states, turn_terms):
    hidden = np.tanh(turn_terms + linear(w, "accumulation.weighting.from_state", states))
    return softmax(linear(w, "accumulation.weighting.query", hidden)[:, 0])


def plain_smn(w, config, gates=None):
    embed = w["encoder.embedding.weight"]
    reply, vectors, finals = gru(w, "encoder.gru", embed[REPLY]), [], []
    for turn in TURNS:
        states = gru(w, "encoder.gru", embed[turn])
        finals.append(states[-1])
        if config.ablation == "replace-m":
            slices = w["tensor_network.slices.weight"].reshape(config.match_size, len(states[-1]), -1)
            sums = linear(w, "tensor_network.from_turn", states[-1]) + linear(w, "tensor_network.from_reply", reply[-1])
            vectors.append(np.tanh(reply[-1] @ slices @ states[-1] + sums))
            continue
        first = [] if config.ablation == "only-m2" else [embed[turn] @ embed[REPLY].T]
        second = [] if config.ablation == "only-m1" else [states @ w["A.weight"].T @ reply.T]
        vectors.append(distil(w, first + second, separate=False))
    if config.ablation == "replace-a":
        joined = np.concatenate([*reversed(vectors), np.zeros(config.match_size)])
        return linear(w, "accumulation.layers.2", np.tanh(linear(w, "accumulation.layers.0", joined)))[0]
    states = gru(w, "accumulation.gru", vectors, gates)
    if config.arch == "smn-last":
        weights = np.array([0, 0, 1])
    elif config.arch == "smn-static":
        weights = w["accumulation.weighting.weights"][[2, 1, 0]]
    else:
        weights = attend(w, states, linear(w, "W1", np.array(finals)))
    return linear(w, "accumulation.output", weights @ states)[0]


def plain_dua(w, config):
    embed, removed = w["encoder.embedding.weight"], config.ablation or ""
    last = gru(w, "encoder.gru", embed[TURNS[-1][:4]])

    def refine(text):
        fused = gru(w, "encoder.gru", embed[text])
        if "aggregation" not in removed:
            fused = np.array([[*s, *(last[at] if at < len(last) else 0 * s)] for at, s in enumerate(fused)])
        if "flow" in removed:
            return fused
        steps = []
        for f in fused:
            scores = linear(w, "flow.v", np.tanh(linear(w, "flow.from_key", fused) + linear(w, "flow.from_query", f)))
            steps.append([*f, *softmax(scores[:, 0]) @ fused])
        return gru(w, "flow.gru", np.array(steps))

    turns = [*TURNS[:-1], TURNS[-1][:4]]  # a last turn that is longer than one text and shorter than the others
    refined, reply = [refine(turn) for turn in turns], refine(REPLY)
    vectors = [
        distil(w, [embed[turn] @ embed[REPLY].T, own @ w["A.weight"].T @ reply.T], separate=True)
        for turn, own in zip(turns, refined, strict=True)
    ]
    states = gru(w, "accumulation.gru", vectors)
    weights = attend(w, states, linear(w, "W", np.array([own[-1] for own in refined])))
    return linear(w, "accumulation.output", weights @ states)[0]


def plain_first_hybrid(w, config):
    def read(text):
        embedded, idf = w["encoder.embedding.weight"][text], w["alignment.idf"][text]
        states = gru(w, "encoder.gru", embedded)
        pairs = np.array([0, *((idf[1:] + idf[:-1]) / 2)])
        return {
            "keys": [text, [None, *pairwise(text)]],
            "rarity": np.column_stack([idf, pairs]) / np.sqrt(idf @ idf + 1),
            "gates": sigmoid(linear(w, "alignment.gates", states)),
            "word": unit(linear(w, "alignment.word", embedded)),
            "state": [unit(half) for half in np.split(linear(w, "alignment.state", states), 2, axis=1)],
            "topic": unit(idf @ embedded),
            "pooled": np.concatenate([states.mean(0), np.maximum(states.max(0), 0)]),
        }

    turns, reply = [read(turn) for turn in TURNS], read(REPLY)
    gates = np.column_stack([4 * reply["rarity"] * reply["gates"][:, 2:4], reply["gates"][:, 4:] / 4])
    matches = []
    for turn in turns:
        weights = turn["rarity"] * turn["gates"][:, :2]
        exact = [
            [max([0] + [weights[i, n] for i, own in enumerate(turn["keys"][n]) if key and own == key]) for key in keys]
            for n, keys in enumerate(reply["keys"])
        ]
        soft = [(turn["word"] @ reply["word"].T).max(0), (turn["state"][0] @ reply["state"][1].T).max(0)]
        matches.append(np.maximum(np.array(exact + soft), 0) @ gates)
    matches, ages = np.array(matches), np.array([2, 1, 0])
    places = np.array(SPEAKERS) * config.max_turns + ages
    features = linear(w, "as_turn", np.array([turn["pooled"] for turn in turns])) + w["speaker.weight"][SPEAKERS]
    states = gru(w, "turn_gru", features)
    weights = (
        np.exp(5 * w["log_weights.weight"][places] - 0.2 * ages[:, None]) * 2 * sigmoid(linear(w, "turn_gate", states))
    )
    topic = unit(weights[:, 0] @ np.array([turn["topic"] for turn in turns]))
    cosine = unit(topic + linear(w, "as_context", states[-1])) @ unit(
        reply["topic"] + linear(w, "as_reply", reply["pooled"])
    )
    overlap = 8 * weights[:, 1] @ (matches[:, 0, 0] + matches[:, 1, 1])
    assert overlap > 0
    whole = linear(w, "query", states) * linear(w, "key", reply["pooled"]) + w["place.weight"][places]
    steps = gru(w, "accumulation.gru", np.tanh(linear(w, "from_match", 4 * matches.reshape(3, -1)) + whole))
    sequential = linear(w, "accumulation.output", attend(w, steps, w["place.weight"][places]) @ steps)[0]
    return w["blend"] @ [12 * np.exp(5 * w["log_scale"][0]) * cosine, overlap, 0 if config.ablation else sequential]


def plain_hybrid(w, config, reply=REPLY):
    def read(text):
        embedded, idf = w["encoder.embedding.weight"][text], w["alignment.idf"][text]
        states = gru(w, "encoder.gru", embedded)
        pooled, topic = np.concatenate([states.mean(0), np.maximum(states.max(0), 0)]), idf @ embedded
        if config.distilled:
            shares = idf * sigmoid(linear(w, "meaning.gate", states))[:, 0]
            topic = shares @ embedded / np.sqrt(shares @ shares + 0.01)
            hidden = np.maximum(linear(w, "meaning.inner", np.concatenate([4 * unit(topic), pooled])), 0)
            topic = topic + linear(w, "meaning.outer", hidden) + linear(w, "meaning.correction", pooled)
        inner = np.maximum(linear(w, "mixer.inner", np.concatenate([4 * unit(topic), pooled])), 0)
        rarity = np.column_stack([idf, [0, *((idf[1:] + idf[:-1]) / 2)]]) / np.sqrt(idf @ idf + 1)
        return {
            "keys": [text, [None, *pairwise(text)]],
            "weights": np.tile(rarity, 2) * sigmoid(linear(w, "alignment.gates", states)),
            "topic": unit(topic),
            "pooled": pooled + linear(w, "mixer.outer", inner),
        }

    def match(turn):
        overlaps = [0, 0]
        for n, keys in enumerate(reply["keys"]):
            for key, weight in zip(keys, reply["weights"][:, 2 + n], strict=True):
                held = [turn["weights"][i, n] for i, other in enumerate(turn["keys"][n]) if key and other == key]
                overlaps[n] += 4 * weight * max(held, default=0)
        cosine = turn["topic"] @ reply["topic"]
        return [*overlaps, max(2 * cosine - 1, 0) ** 2, max(5 * cosine - 4, 0) ** 2, cosine]

    turns, reply, ages = [read(turn) for turn in TURNS], read(reply), np.array([2, 1, 0])
    matches, places = np.array([match(turn) for turn in turns]), np.array(SPEAKERS) * config.max_turns + ages
    features = linear(w, "as_turn", np.array([turn["pooled"] for turn in turns])) + w["speaker.weight"][SPEAKERS]
    states = gru(w, "turn_gru", features)
    weights = np.exp(5 * w["log_weights.weight"][places] - 0.2 * ages[:, None])
    weights *= 2 * sigmoid(linear(w, "turn_gate", states))
    context = unit(unit(weights[:, 0] @ np.array([t["topic"] for t in turns])) + linear(w, "as_context", states[-1]))
    vector = (
        12 * np.exp(5 * w["log_scale"][0]) * context @ unit(reply["topic"] + linear(w, "as_reply", reply["pooled"]))
    )
    worth = sigmoid(linear(w, "likeness.from_turn", states) + linear(w, "likeness.from_last_turn", states[-1]) - 1.5)
    share = 2 * sigmoid(linear(w, "likeness.from_reply", reply["pooled"])[0])
    penalty, gain = share * (40 * worth[:, :2] * matches[:, 2:4]).sum(), max(0, *(10 * worth[:, 2] * matches[:, 4]))
    return w["blend"] * [
        vector,
        8 * weights[:, 1] @ matches[:, :2].sum(1),
        (not config.ablation) * gain - penalty,
    ]


def random_network(arch, ablation=None, **fields):
    torch.manual_seed(0)
    config = NetworkConfig(
        arch, ablation, 16, 4, LENGTH, embedding_size=6, hidden_size=5, match_size=4, maps=2, **fields
    )
    network = build_network(config).double().eval()
    for name, weight in network.state_dict().items():
        if "codes" not in name:
            weight.uniform_(*(0.1, 1) if "idf" in name else (-0.6, 0.6))
    return network, {name: weight.numpy() for name, weight in network.state_dict().items()}


def inputs(turns, reply=REPLY):
    def pad(text):
        return text + [0] * (LENGTH - len(text))

    return torch.tensor([[*map(pad, turns), pad([])]]), torch.tensor([[*SPEAKERS, 0]]), torch.tensor([pad(reply)])


FORMULAS = {"hybrid": plain_first_hybrid, "dua": plain_dua}
FORMULAS |= dict.fromkeys(["smn-last", "smn-static", "smn-dynamic"], plain_smn)


@pytest.mark.parametrize(
    ("arch", "ablation"), [(arch, a) for arch in FORMULAS for a in (None, *ARCHITECTURES[arch].ablations)]
)
def test_a_network_follows_its_formulas(arch, ablation):
    network, weights = random_network(arch, ablation)
    plain = FORMULAS[arch]
    turns = [*TURNS[:-1], TURNS[-1][:4]] if arch == "dua" else TURNS
    assert network(*inputs(turns)).item() == pytest.approx(plain(weights, network.config), abs=1e-9)


@pytest.mark.parametrize("fields", [{}, {"distilled": True}, {"ablation": "no-sequential"}], ids=str)
@pytest.mark.parametrize("reply", [REPLY, TURNS[0]], ids=["new", "repeated"])
def test_the_hybrids_parts_follow_their_formulas(fields, reply):
    network, weights = random_network("hybrid", revision=2, **fields)
    context, speakers, ids = inputs(TURNS, reply)
    expected = plain_hybrid(weights, network.config, reply)
    inner = network.explain(torch.cat([context[0], ids]), speakers)
    assert [inner[f"part/{name}"].item() for name in network.part_names] == pytest.approx(expected, abs=1e-9)
    assert network(context, speakers, ids).item() == pytest.approx(expected.sum(), abs=1e-9)


def test_gates_are_the_papers():
    network, weights = random_network("smn-dynamic")
    plain_smn(weights, network.config, gates := [])
    context, speakers, reply = inputs(TURNS)
    inner = network.explain(torch.cat([context[0], reply]), speakers)
    np.testing.assert_allclose(inner["update_gates"][:3].detach(), [update for update, _ in gates])
    np.testing.assert_allclose(inner["reset_gates"][:3].detach(), [reset for _, reset in gates])


@pytest.mark.parametrize(
    ("arch", "thousands"), [("smn-last", 398), ("smn-static", 398), ("smn-dynamic", 411), ("dua", 1436)]
)
def test_default_sizes_are_the_papers(arch, thousands):
    weights = build_network(NetworkConfig(arch)).named_parameters()
    count = sum(weight.numel() for name, weight in weights if "embedding" not in name)
    assert count == pytest.approx(1000 * thousands, rel=0.005)


def test_the_written_out_gradient_is_autograds():
    torch.manual_seed(0)
    layer, mask = Gru(3, 4).double(), torch.tensor([[1.0] * 5, [1, 1, 0, 0, 0]])
    values, upstream = torch.randn(2, 5, 3, dtype=torch.double, requires_grad=True), torch.randn(2, 5, 4)
    ours, theirs = (
        torch.autograd.grad((layer.train(mode)(values, mask) * upstream).sum(), [values, *layer.parameters()])
        for mode in (True, False)
    )
    torch.testing.assert_close(ours, theirs)
