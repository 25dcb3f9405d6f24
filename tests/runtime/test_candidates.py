"""Candidates with ids, prepared lists, and the counts of `stats`."""

import asyncio

import numpy as np
import pytest

from matcher import InputError, Matcher, OverloadedError
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.matcher import engine_of
from tests.chats import sentences

ANSWERS = {"hours": "We open at nine.", 7: "Your refund is on its way."}


@pytest.mark.parametrize("form", [dict, lambda texts: [{"id": id, "text": text} for id, text in texts.items()]])
def test_results_carry_their_candidates_ids(matcher, form):
    ranked = matcher.rank("I want my money back", form(ANSWERS))
    assert [(result.id, result.index) for result in ranked] == [(7, 1), ("hours", 0)]
    assert {result.id for result in matcher.rank("hi", list(ANSWERS.values()))} == {None}


@pytest.mark.parametrize(
    ("candidates", "cause"),
    [
        ([{"id": "a", "text": "x"}, {"id": "a", "text": "y"}], "one id, str 'a'"),
        ([{"id": "a", "text": "x"}, "y"], r"candidates\[1\] is str"),
        ([{"text": "x"}], r"only \{id, text\} objects"),
        ([{"id": [], "text": "x"}], r"candidates\[0\].id"),
        ({"a": None}, "must be a string"),
    ],
)
def test_bad_ids_are_named(matcher, candidates, cause):
    with pytest.raises(InputError, match=cause):
        matcher.rank("hi", candidates)


@pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])
def test_a_prepared_list_scores_as_its_texts_and_is_never_encoded_again(trained, arch, monkeypatch):
    loaded, texts = Matcher.load(trained(arch), cache_mb=0), dict(enumerate(sentences(600, longest=8)))
    expected, prepared = loaded.score("where is my parcel", texts), loaded.prepare(texts)
    tokenizer, read = engine_of(loaded).tokenizer, []
    monkeypatch.setattr(tokenizer, "ids", lambda text, ids=tokenizer.ids: read.append(text) or ids(text))
    np.testing.assert_allclose(loaded.score("where is my parcel", prepared), expected, atol=1e-4)
    (many,) = loaded.rank_many([("where is my parcel", prepared)], top_k=1)
    for (best,) in (many, asyncio.run(loaded.arank("where is my parcel", prepared, top_k=1))):
        assert expected[best.id] == pytest.approx(expected.max(), abs=1e-4)
    assert set(read) == {"where is my parcel", "where", "is", "my", "parcel"}  # the words tell its language


def test_a_list_that_another_model_prepared_is_scored_by_this_one(matcher, starter):
    prepared = starter.prepare(ANSWERS)
    assert matcher.rank("hi", prepared) == matcher.rank("hi", ANSWERS)
    assert list(prepared) == list(ANSWERS.values()) and matcher.rank("hi", matcher.prepare([])) == []


def test_a_gpus_table_keeps_a_prepared_list_for_as_long_as_that_lives(model, matcher):
    engine = Engine(ModelFolder.read(model), Device(memory_mb=40), cache_mb=4, tiled=True)
    loaded, texts = Matcher(engine), [f"kept {number}" for number in range(20)]

    def encoded_after_a_flood():
        evictions = engine.plan._encoder.index.evictions
        for start in range(0, 40_000, 500):
            loaded.score("hi", [f"{number} " * 5 for number in range(start, start + 500)])
            if engine.plan._encoder.index.evictions > evictions + 10:
                break
        before = engine.counts.encoded
        np.testing.assert_allclose(loaded.score("hi", texts), matcher.score("hi", texts), atol=1e-4)
        return engine.counts.encoded - before

    prepared = loaded.prepare(texts)
    assert encoded_after_a_flood() == 0
    del prepared
    assert encoded_after_a_flood() == 20
    with pytest.raises(InputError, match="raise cache_mb"):
        loaded.prepare([f"{number} " * 5 for number in range(10_000)])


def test_stats_count_requests_batches_refusals_and_the_cache(model):
    loaded = Matcher.load(model, max_queue=1)
    assert not any(loaded.stats().values())
    loaded.rank_many([("hi", ["a"]), ("ho", ["a"])])
    loaded.score("hi", ["a"])

    async def flood():
        return await asyncio.gather(*(loaded.arank("hi", ["a"]) for _ in range(200)), return_exceptions=True)

    refused = sum(isinstance(result, OverloadedError) for result in asyncio.run(flood()))
    stats = loaded.stats()
    assert (stats["requests"], stats["refused"], stats["queue_depth"]) == (203 - refused, refused, 0)
    assert 3 <= stats["batches"] < stats["requests"] and refused
    assert stats["cache_misses"] == 5 and stats["cache_hits"] >= 2 and stats["cache_bytes"] > 0


def test_the_best_few_of_a_long_list_are_those_of_its_full_ranking(matcher):
    candidates = sentences(200, longest=2) * 2
    assert matcher.rank("hi", candidates, top_k=5) == matcher.rank("hi", candidates)[:5]
