"""A score depends on the model, the conversation and the candidate alone."""

import asyncio
import multiprocessing
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from matcher import Matcher
from matcher.export.parity import torch_scores
from matcher.export.weights import load_network
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.matcher import engine_of
from matcher.runtime.text.tokens import TextTokenizer
from tests.chats import sentences

TEXTS = st.sampled_from(sentences(40)) | st.text(max_size=12)


@pytest.fixture(scope="module", params=["hybrid", "smn-dynamic", "dua"])
def pair(request, trained):
    folder = ModelFolder.read(trained(request.param))
    return Matcher(Engine(folder, Device(), threads=2)), load_network(folder)


@given(messages=st.lists(TEXTS, min_size=1, max_size=6), candidates=st.lists(TEXTS, min_size=1, max_size=12))
def test_buckets_and_caches_give_what_full_padding_gives(pair, messages, candidates):
    loaded, network = pair
    engine = engine_of(loaded)
    job = engine.read_job(messages, candidates)
    expected = torch_scores(network, engine.tokenizer, job)
    for _ in ("perhaps cached", "cached"):
        np.testing.assert_allclose(engine.score([job])[0].scores, expected, atol=1e-4)


@given(text=st.text(st.characters(codec="ascii") | st.sampled_from(" e.'"), max_size=40) | TEXTS)
def test_kept_words_give_the_ids_of_the_whole_text(pair, text):
    definition = engine_of(pair[0]).tokenizer.definition
    whole = Tokenizer.from_str(definition)
    whole.encode_special_tokens = True
    assert TextTokenizer(definition, 1000).ids(text) == (whole.encode(text, add_special_tokens=False).ids, False)


def test_a_candidate_scores_alike_alone_among_many_and_twice(pair):
    loaded, _ = pair
    messages, others = sentences(3, seed=1), sentences(500, seed=2)
    ranked = loaded.rank(messages, ["We open at nine.", *others, "We open at nine."])
    copies = [result for result in ranked if result.index in (0, 501)]
    alone = Matcher(Engine(engine_of(loaded).folder, Device(), cache_mb=0)).score(messages, ["We open at nine."])[0]
    assert [result.score for result in copies] == pytest.approx([alone, alone], abs=1e-4)


def test_shared_batches_and_the_gpu_plan_give_the_same_scores(pair):
    loaded, _ = pair
    shared = sentences(140, seed=3)
    lists = [shared, [], *(sentences(n, seed=n) for n in (1, 3, 4, 16, 17)), shared[:2] * 2, *[shared[:20]] * 9]
    requests = [(sentences(1 + at % 5, seed=at), candidates) for at, candidates in enumerate(lists)]
    tiled = Matcher(Engine(engine_of(loaded).folder, Device(), tiled=True))
    for batched in (loaded.rank_many(requests), tiled.rank_many(requests)):
        for request, ranked in zip(requests, batched, strict=True):
            alone = {result.index: result for result in loaded.rank(*request)}
            assert len(ranked) == len(alone)
            assert [r.score for r in ranked] == pytest.approx([alone[r.index].score for r in ranked], abs=1e-4)
            assert all(result.truncated == alone[result.index].truncated for result in ranked)


@given(
    messages=st.lists(TEXTS, min_size=1, max_size=6),
    count=st.sampled_from([1, 9, 100, 513]),
    distinct=st.sampled_from([3, 200]),
    top_k=st.sampled_from([1, 3, 40, 1000]),
    seed=st.integers(0, 99),
)
def test_top_k_is_the_start_of_the_full_ranking(starter, messages, count, distinct, top_k, seed):
    candidates = random.Random(seed).choices(sentences(distinct, longest=8), k=count)
    best, scores = starter.rank(messages, candidates, top_k=top_k), starter.score(messages, candidates).tolist()
    assert best == starter.rank(messages, candidates)[:top_k]
    assert [result.index for result in best] == sorted(range(count), key=lambda index: -scores[index])[:top_k]


def test_a_changed_list_scores_as_a_new_one_does(model):
    known, messages, candidates = Matcher.load(model), sentences(6), sentences(60, seed=1)
    known.score(messages[:-2], candidates[:50])
    changed = candidates[10:][::-1]
    expected = Matcher.load(model, cache_mb=0).score(messages, changed)
    np.testing.assert_allclose(known.score(messages, changed), expected, atol=1e-4)


def test_sixteen_threads_get_what_one_gets(model):
    requests = [(sentences(4, seed=at % 24), sentences(40, seed=at % 5)) for at in range(96)]
    alone, shared = Matcher.load(model, threads=1), Matcher.load(model, threads=4, cache_mb=1)
    with ThreadPoolExecutor(16) as threads:
        together = list(threads.map(lambda request: shared.score(*request), requests))
    np.testing.assert_allclose(together, [alone.score(*request) for request in requests], atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_scores(model):
    loaded, request = Matcher.load(model, threads=2), (sentences(4), sentences(200, seed=9))
    asyncio.run(loaded.arank(sentences(4), sentences(200)))  # starts every thread
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(asyncio.run(loaded.arank(*request))), daemon=True)
    with engine_of(loaded).cache._lock:  # as if another thread were in the cache just then
        child.start()
    assert [r.score for r in results.get(timeout=60)] == pytest.approx(
        [r.score for r in loaded.rank(*request)], abs=1e-4
    )


def test_a_next_turn_matches_only_its_new_messages(trained):
    loaded, candidates = Matcher.load(trained("smn-dynamic")), [f"reply {number}" for number in range(50)]
    counts = engine_of(loaded).counts
    loaded.score(["a", "b", "c", "d"], candidates)
    first = counts.cells
    loaded.score(["a", "b", "c", "d", "e", "f"], candidates)
    assert (first, counts.cells - first) == (4 * 14 * 50 * 14, 2 * 14 * 50 * 14)


def test_distinct_texts_stay_within_the_cache_budget(model):
    loaded = Matcher.load(model, cache_mb=4)
    tracemalloc.start()
    for start in range(0, 10_000, 500):
        loaded.score([f"question {start}"], [f"reply {number}" for number in range(start, start + 500)])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 2**20 < engine_of(loaded).cache.size <= 4 * 2**20
    assert held < 5 * 2**20
