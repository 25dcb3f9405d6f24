"""With `top_k`, candidates are ruled out early, and the result is still the start of the full ranking."""

import asyncio
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from matcher import Matcher
from matcher.export.folders import build_folder
from matcher.export.weights import load_network, round_to_stored
from matcher.runtime.engine import Engine
from matcher.runtime.folder import TOKENIZER, ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.matcher import engine_of
from tests.chats import sentences

TEXTS = [*sentences(600, longest=12), "", "🙂"]


@pytest.fixture(scope="module")
def swayed(model):
    """A model whose sequential score is strong enough to lift a candidate past dozens of others."""
    folder = ModelFolder.read(model)
    network, generator = load_network(folder), torch.Generator().manual_seed(0)
    for layer in (network.key, network.query, network.accumulation):
        for weight in layer.parameters():
            weight.data.normal_(generator=generator)
    network.set_blend([0.5, 0.5, 1.0])
    return build_folder(round_to_stored(network), folder.files[TOKENIZER].decode(), b"", [1, 0])


@pytest.fixture(scope="module", params=["trained", "swayed", "starter"])
def ranker(request, matcher, swayed, starter):
    return {"trained": matcher, "swayed": Matcher(Engine(swayed, Device(), threads=2)), "starter": starter}[
        request.param
    ]


@given(
    messages=st.lists(st.sampled_from(TEXTS), min_size=1, max_size=5),
    count=st.sampled_from([1, 95, 96, 129, 300, 513, 700]),
    distinct=st.sampled_from([3, 40, len(TEXTS)]),
    top_k=st.sampled_from([1, 2, 3, 17, 40, 1000]),
    rng=st.randoms(use_true_random=True),
)
def test_top_k_is_the_start_of_the_full_ranking(ranker, messages, count, distinct, top_k, rng):
    candidates = rng.choices(TEXTS[-distinct:], k=count)
    assert ranker.rank(messages, candidates, top_k=top_k) == ranker.rank(messages, candidates)[:top_k]


def test_a_ceiling_that_is_too_low_would_be_noticed(swayed):
    careless = replace(swayed, manifest=replace(swayed.manifest, sequential_ceiling=-1000.0))
    right, wrong = (Matcher(Engine(folder, Device())) for folder in (swayed, careless))
    requests = [(sentences(3, seed=seed), TEXTS[:500]) for seed in range(5)]
    assert wrong.rank_many(requests, top_k=10) != right.rank_many(requests, top_k=10)


def test_hopeless_candidates_skip_the_turn_gru(matcher):
    ask, counts = "can I get a refund", engine_of(matcher).counts
    candidates = ["We open at nine.", "The courier comes tomorrow."] * 200 + ["Your refund is on its way."]
    before = counts.scored
    best = asyncio.run(matcher.arank(ask, candidates, top_k=1))
    assert best[0].index == 400 and 0 < counts.scored - before < 100
