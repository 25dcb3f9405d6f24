"""The GPU's plan, run on the CPU provider and compared with the CPU's own plan."""

from dataclasses import replace

import numpy as np
import pytest

from matcher import DeviceError, Matcher
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.gpu.tiles import Tiles
from matcher.runtime.graphs.devices import Device
from matcher.runtime.matcher import engine_of
from tests.chats import sentences
from tests.gpus import assert_same_as_cpu, mixed_requests, work


@pytest.fixture(scope="module", params=["hybrid", "smn-dynamic"])
def folder(request, trained):
    """Its texts are long enough for two lengths on a GPU. The hybrid matches replies in pieces, and SMN whole."""
    return ModelFolder.read(trained(request.param, max_tokens=32))


def tiled(folder, memory_mb=4096, cache_mb=8):
    return Matcher(Engine(folder, Device(memory_mb=memory_mb), cache_mb=cache_mb, tiled=True))


def test_a_text_on_either_side_of_each_length_scores_as_on_the_cpu(folder):
    loaded, texts = tiled(folder), [" ".join(["order"] * count) for count in (0, 9, 10, 11, 18, 19, 20, 21, 32, 33)]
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


def test_replies_too_long_for_one_tile_take_another(folder):
    assert_same_as_cpu(tiled(folder), [(["hi"], [f"{number} " + "my order " * 20 for number in range(1030)])])


def test_only_new_texts_are_encoded(folder):
    loaded, messages = tiled(folder), ["one", "two", "three", "four"]
    candidates = [f"order {number}" for number in range(1000)]
    assert work(loaded, messages, candidates) == (2, 1004)
    assert work(loaded, messages, candidates[::-1]) == (1, 0)
    assert work(loaded, [*messages, "five", "six"], ["a new one", *candidates[:99]]) == (2, 3)


def test_the_texts_that_were_used_longest_ago_are_evicted(folder):
    loaded, kept = tiled(folder, memory_mb=40, cache_mb=0), ["We open at nine."]
    loaded.score("hi", ["dropped", *kept])
    for seed in range(30):
        assert work(loaded, "hi", kept) == (1, 0)
        loaded.score("hi", sentences(15, seed=seed, longest=60))
    assert work(loaded, "hi", ["dropped", *kept]) == (2, 1)


def test_huge_texts_do_not_pile_up_on_the_host(folder):
    loaded = tiled(folder, memory_mb=40, cache_mb=0)
    texts = [f"{number}{' ' * 99_000}" for number in range(40)]
    for text in texts:
        loaded.score("hi", [text])
    assert work(loaded, "hi", texts[-1:])[1] == 0 and work(loaded, "hi", texts[:1])[1] == 1


def test_a_failed_run_leaves_no_unwritten_text_behind(folder, monkeypatch):
    loaded, request = tiled(folder), (["my parcel is late"], sentences(5))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(engine_of(loaded).device_sessions, "_run", lambda *arguments: 1 / 0)
        loaded.score(*request)
    assert_same_as_cpu(loaded, [request])


def test_summaries_are_the_cpus(folder):
    texts = sentences(70, longest=45) * 2
    for side in ("turn", "reply"):
        found = engine_of(tiled(folder, memory_mb=40, cache_mb=0)).plan.summaries(texts, side)
        np.testing.assert_allclose(found, Engine(folder, Device()).plan.summaries(texts, side), atol=1e-4)


def test_traffic_meets_only_shapes_that_were_warmed_and_that_tensorrt_was_told_of(folder, monkeypatch):
    loaded, seen = tiled(folder, memory_mb=300), set()
    engine = engine_of(loaded)
    bind = engine.device_sessions._bind

    def spy(graph, inputs):
        seen.update((graph, name, value.shape) for name, value in inputs.items())
        return bind(graph, inputs)

    monkeypatch.setattr(engine.device_sessions, "_bind", spy)
    engine.plan.warm()
    warmed = set(seen)
    loaded.rank_many(mixed_requests(3, 12, 14) + mixed_requests(4, 4, 200))
    engine.plan.summaries(sentences(130), "reply")
    assert seen == warmed
    for graph, name, shape in warmed:
        least, _, greatest = engine.device_sessions._limits[graph].profile[name]
        assert (np.array(least) <= shape).all() and (np.array(greatest) >= shape).all()


def test_tiles_follow_the_memory_and_the_model(folder):
    def scaled(weights, item):
        graphs = {name: {"weights": weights, "item": item} for name in folder.manifest.gpu_bytes if "store" in name}
        return replace(folder.manifest, gpu_bytes=folder.manifest.gpu_bytes | graphs)

    roomy, tight = (Tiles(folder.manifest, Device(memory_mb=size), 2**28) for size in (4096, 40))
    assert max(roomy.shapes, key=lambda tile: tile.candidates).candidates == roomy.store_sizes[-1] == 1024
    assert max(tile.conversations * tile.candidates for tile in tight.shapes) < 128
    large = Tiles(scaled(weights=1200 * 2**20, item=8 * 2**20), Device(), 2**28)
    assert (roomy.store_lengths, large.store_lengths, large.store_sizes) == ([20, 32], [32], [16, 64])
    for tiles, memory_mb in ((roomy, 4096), (tight, 40), (large, 4096)):
        table = tiles.table_rows * tiles.row_width * tiles.dtype.itemsize
        assert table + sum(limits.memory for limits in tiles.limits.values()) <= memory_mb * 2**20
    with pytest.raises(DeviceError, match=r"needs at least 5,0\d\d MB.*raise gpu_memory_mb"):
        Tiles(scaled(weights=5000 * 2**20, item=1), Device(), 0)


@pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])
def test_the_graphs_of_engine_files_score_as_on_the_cpu(trained, arch):
    whole = ModelFolder.read(trained(arch))
    as_format_1 = replace(whole, manifest=replace(whole.manifest, gpu_bytes={}))
    assert_same_as_cpu(tiled(as_format_1), mixed_requests(5, 10, 4) + mixed_requests(6, 2, 140))


def test_a_forked_child_is_refused(model):
    loaded = tiled(ModelFolder.read(model))
    sessions = engine_of(loaded).device_sessions
    sessions._device, sessions._process = Device("cuda"), -1
    with pytest.raises(DeviceError, match="fork"):
        loaded.score("hi", ["hello"])
