"""The GPU's plan, run on the CPU provider and compared with the CPU's own plan."""

import gc
import re
import weakref
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from matcher import DeviceError, Matcher, ModelError, Pool
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.gpu.tiles import Tile, Tiles
from matcher.runtime.graphs.devices import Device
from matcher.runtime.matcher import engine_of
from tests.chats import TOPICS, sentences
from tests.gpus import assert_same_as_cpu, counted, mixed_requests, work


@pytest.fixture(scope="module", params=["hybrid", "smn-dynamic"])
def folder(request, trained):
    """Its texts are long enough for two lengths on a GPU. The hybrid matches replies in pieces, and SMN whole."""
    return ModelFolder.read(trained(request.param, max_tokens=50))


def tiled(folder, memory_mb=4096, cache_mb=8):
    return Matcher(Engine(folder, Device(memory_mb=memory_mb), cache_mb=cache_mb, tiled=True))


def test_a_text_on_either_side_of_each_length_scores_as_on_the_cpu(folder):
    loaded, texts = tiled(folder), [" ".join(["order"] * count) for count in (0, 9, 10, 11, 30, 31, 32, 33, 50, 51)]
    for text in texts:
        engine_of(loaded).cache.clear()
        assert_same_as_cpu(loaded, [([text], ["refund my order"])])
        assert_same_as_cpu(loaded, [(["my order"], [text])])


@pytest.mark.parametrize(("memory_mb", "cache_mb"), [(4096, 8), (40, 0)])
def test_batches_score_as_on_the_cpu_whatever_is_evicted(folder, memory_mb, cache_mb):
    loaded = tiled(folder, memory_mb, cache_mb)
    assert_same_as_cpu(loaded, mixed_requests(0, 20, 12))
    assert_same_as_cpu(loaded, mixed_requests(1, 6, 200))
    for request in mixed_requests(2, 6, 40):
        assert_same_as_cpu(loaded, [request])


def test_the_longest_replies_fit_the_widest_tile(folder):
    loaded, request = tiled(folder, cache_mb=64), (["hi"], [f"{number} " + "my order " * 30 for number in range(1030)])
    assert_same_as_cpu(loaded, [request])
    assert counted(loaded, ["hi"], request[1][:1024]).graph_runs == 1


def test_only_new_candidates_are_encoded(folder):
    loaded, messages = tiled(folder, cache_mb=64), ["one", "two", "three", "four"]
    candidates = [f"order {number}" for number in range(1000)]
    assert work(loaded, messages, candidates) == (5, 1000)
    assert work(loaded, messages, candidates[::-1]) == (3, 0)
    assert work(loaded, messages, ["a new one", *candidates[:99]]) == (5, 1)
    assert work(loaded, messages, candidates[:16]) == (1, 0)


def test_a_next_turn_sends_only_the_conversation_and_waits_once(folder, monkeypatch):
    loaded, candidates = tiled(folder, cache_mb=64), sentences(1000)
    loaded.score(["one", "two"], candidates)
    fed, run = [], onnxruntime.InferenceSession.run
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *given: fed.append(given[2]) or run(*given))
    monkeypatch.setattr(onnxruntime.InferenceSession, "run_with_iobinding", None)
    request = ["one", "two", "a long turn " * 20, "four"], [text.encode().decode() for text in candidates]
    counts = counted(loaded, *request)
    sent = {name: value.nbytes for feed in fed for name, value in feed.items() if isinstance(value, np.ndarray)}
    assert (len(fed), counts.waits, list(sent)) == (1, 1, ["ids", "speakers"])
    assert counts.bytes_sent == sum(sent.values())
    monkeypatch.undo()
    assert_same_as_cpu(loaded, [request])


def test_a_known_list_whose_texts_were_evicted_is_laid_out_again(folder):
    loaded, request = tiled(folder, cache_mb=4), (["hi"], sentences(40))
    loaded.score(*request)
    for seed in range(1, 13):
        loaded.score("hi", [f"{seed} {number} " + "order " * 50 for number in range(128)])
    assert work(loaded, *request)[1] == len(set(request[1]))
    assert_same_as_cpu(loaded, [request])


def test_the_texts_that_were_used_longest_ago_are_evicted(folder):
    loaded, kept = tiled(folder, memory_mb=40, cache_mb=0), ["We open at nine."]
    loaded.score("hi", ["dropped", *kept])
    for seed in range(30):
        assert work(loaded, "hi", kept) == (1, 0)
        loaded.score("hi", sentences(15, seed=seed, longest=60))
    assert work(loaded, "hi", ["dropped", *kept]) == (3, 1)


def test_huge_texts_do_not_pile_up_on_the_host(folder):
    loaded = tiled(folder, memory_mb=40, cache_mb=0)
    texts = [f"{number}{' ' * 99_000}" for number in range(40)]
    for text in texts:
        loaded.score("hi", [text])
    assert work(loaded, "hi", texts[-1:])[1] == 0 and work(loaded, "hi", texts[:1])[1] == 1


def test_a_failed_run_leaves_no_unwritten_text_behind(folder, monkeypatch):
    loaded, request = tiled(folder), (["my parcel is late"], sentences(5))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(engine_of(loaded).device_sessions, "_run_bound", lambda *arguments: 1 / 0)
        loaded.score(*request)
    assert_same_as_cpu(loaded, [request])


def test_summaries_are_the_cpus(folder):
    texts = sentences(70, longest=45) * 2
    for side in ("turn", "reply"):
        found = engine_of(tiled(folder, memory_mb=40, cache_mb=0)).plan.summaries(texts, side)
        np.testing.assert_allclose(found, Engine(folder, Device()).plan.summaries(texts, side), atol=1e-4)


def test_traffic_meets_only_the_sessions_that_were_warmed_each_at_its_one_shape(folder):
    loaded = tiled(folder, memory_mb=300)
    engine = engine_of(loaded)
    graphs = Tiles(folder.manifest, engine.device, 8 * 2**20 * 31 // 32).graphs
    engine.plan.warm(list(graphs))
    warmed = dict(engine.device_sessions._sessions)
    loaded.rank_many(mixed_requests(3, 12, 14) + mixed_requests(4, 4, 200))
    engine.plan.summaries(sentences(130), "reply")
    assert engine.device_sessions._sessions == warmed
    for shape, fixed in graphs.items():
        declared = {value.name: [tuple(value.shape)] * 3 for value in warmed[shape].get_inputs()}
        assert declared == fixed.profile(folder.manifest)


def test_tiles_follow_the_memory_and_the_model(folder):
    def heavier(weights):
        graphs = {name: footprint | {"weights": weights} for name, footprint in folder.manifest.gpu_bytes.items()}
        return replace(folder.manifest, gpu_bytes=graphs)

    roomy, tight = (Tiles(folder.manifest, Device(memory_mb=size), 2**28) for size in (4096, 40))
    assert roomy.rooms[-1].candidates == roomy.stores[-1].texts == 1024
    assert roomy.batch_size(roomy.rooms[0]) == 8 and Tile(1, roomy.rooms[0], 32) in roomy.graphs
    assert tight.rooms[-1].candidates <= 128
    large = Tiles(heavier(1200 * 2**20), Device(), 2**28)
    assert len(large.graphs) == 2 and large.stores[0].length == 50
    for tiles, memory_mb in ((roomy, 4096), (tight, 40), (large, 4096)):
        kept = tiles.table_rows * tiles.row_bytes + tiles.list_bytes
        assert kept + sum(fixed.memory for fixed in tiles.graphs.values()) <= memory_mb * 2**20

    with pytest.raises(DeviceError, match="raise gpu_memory_mb") as refusal:
        Tiles(heavier(5000 * 2**20), Device(), 0)
    least = int(re.search(r"at least ([\d,]+) MB", str(refusal.value))[1].replace(",", ""))
    assert len(Tiles(heavier(5000 * 2**20), Device(memory_mb=least), 0).graphs) == 2
    with pytest.raises(DeviceError):
        Tiles(heavier(5000 * 2**20), Device(memory_mb=least - 2), 0)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_closing_lets_go_of_the_sessions_and_the_weights_without_a_collection(folder, on_gpu):
    own = replace(folder)
    loaded = tiled(own) if on_gpu else Matcher(Engine(own, Device()))
    loaded.explain("hi", "hello")
    loaded.score("hi", sentences(20))
    engine = engine_of(loaded)
    holders = [*engine._cpu_sessions, *filter(None, [engine.device_sessions])]
    sessions = [session for holder in holders for session in holder._sessions.values()]
    watched = [weakref.ref(part) for part in (own, engine.plan, engine.tokenizer, *sessions)]
    del own, holders, sessions
    gc.disable()
    try:
        loaded.close()
        assert not [reference() for reference in watched if reference()]
    finally:
        gc.enable()
    for call in (loaded.score, loaded.rank):
        with pytest.raises(ModelError, match="closed"):
            call("hi", ["hello"])


def test_a_forked_child_is_refused(model):
    loaded = tiled(ModelFolder.read(model))
    sessions = engine_of(loaded).device_sessions
    sessions._device, sessions._process = Device("cuda"), -1
    with pytest.raises(DeviceError, match="fork"):
        loaded.score("hi", ["hello"])


def test_an_faqs_reply_takes_one_run_of_the_device_and_has_the_cpus_probabilities(model, matcher, tmp_path):
    replies = [{"id": name, "text": text, "questions": questions} for name, (questions, text) in TOPICS.items()]
    engine, found = Engine(ModelFolder.named(model), Device(), tiled=True), []
    for number, loaded in enumerate((matcher, Matcher(engine))):
        with Pool.open(tmp_path / f"{number}.db", loaded) as pool:
            pool.add(replies)
            pool.reply("hello")
            before = engine.counts.graph_runs
            given = pool.reply(["my parcel is late", "Which order?", "it is 4821"], min_probability=0)
            found.append({reply.id: reply.probability for reply in given})
    assert engine.counts.graph_runs - before == 1
    assert found[1] == pytest.approx(found[0], abs=2e-3)
