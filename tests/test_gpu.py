"""The same tests on each GPU provider that loads. Without a card, WebGPU runs on Chromium's software adapter.

A provider that is named in MATCHER_REQUIRE_GPUS must load: its tests fail where they would skip.
"""

import asyncio
import json
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import onnx
import pytest

from matcher import DeviceError, Matcher, ModelError, Pool
from matcher.runtime.gpu.tiles import Tile
from matcher.runtime.graphs.devices import PROVIDERS, Device
from matcher.runtime.graphs.sessions import session_options
from matcher.runtime.matcher import engine_of
from tests.chats import QUICK, TINY, TOPICS, make_chats, sentences
from tests.gpus import GPUS, assert_same_as_cpu, mixed_requests, why_missing, work
from tests.servers import serving

pytestmark = [pytest.mark.gpu, pytest.mark.integration]
ARCHS = pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])
FORMAT_1 = Path(__file__).with_name("fixtures") / "format-1"


@pytest.fixture(scope="module", params=GPUS)
def device(request):
    if reason := why_missing(request.param):
        required = request.param in os.environ.get("MATCHER_REQUIRE_GPUS", "").split(",")
        (pytest.fail if required else pytest.skip)(reason)
    return request.param


@pytest.fixture(scope="module")
def on_gpu(model, device):
    with Matcher.load(model, device=device, cache_mb=8) as loaded:
        yield loaded


def requests_with_candidates(seed, count):
    return [(messages, ["We open at nine.", *candidates]) for messages, candidates in mixed_requests(seed, count, 8)]


@ARCHS
def test_the_doctor_finds_parity_and_nothing_heavy_on_the_cpu(trained, arch, device, cli):
    result = json.loads(cli("doctor", "--model", trained(arch), "--device", device, "--json").out)
    assert (result["problems"], result["device"]) == ([], device)
    assert result["parity"] < 1e-3 and result["operators"][PROVIDERS[device]]
    assert bool(result["adapter"]) == (device == "webgpu")


@pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic"])
def test_conversations_of_every_length_share_a_batch(trained, arch, device):
    with Matcher.load(trained(arch, max_tokens=50), device=device, cache_mb=8) as loaded:
        assert_same_as_cpu(loaded, mixed_requests(0, 7, 12))
        assert_same_as_cpu(loaded, [(["my order"], sentences(20, longest=8))])


def test_a_model_with_a_frozen_encoder_scores_as_on_the_cpu(frozen_model, device):
    with Matcher.load(frozen_model, device=device, cache_mb=8) as loaded:
        assert_same_as_cpu(loaded, requests_with_candidates(3, 1))


def test_candidates_stay_on_the_device_one_by_one(on_gpu):
    messages, candidates = ["one", "two"], [f"order {number}" for number in range(12)]
    assert work(on_gpu, messages, candidates) == (3, 12)
    assert work(on_gpu, messages, candidates[::-1]) == (1, 0)
    next_turn = [*messages, "three", "four"], ["a new one", *candidates[3:]]
    assert work(on_gpu, *next_turn) == (3, 1)
    assert_same_as_cpu(on_gpu, [next_turn])


def test_a_known_list_stays_on_the_device(on_gpu):
    candidates = sentences(40, seed=7)
    on_gpu.score("one", candidates)
    next_turn = ["one", "two", "three"], candidates
    assert work(on_gpu, *next_turn) == (1, 0)
    assert_same_as_cpu(on_gpu, [next_turn])


@ARCHS
def test_no_run_stops_halfway_to_read_from_the_device(trained, arch, device, tmp_path):
    if device == "tensorrt":
        pytest.skip("a graph with engines in it cannot be saved")
    with Matcher.load(trained(arch, max_tokens=50), device=device, cache_mb=8) as loaded:
        engine = engine_of(loaded)
        for fixed in {fixed.graph: fixed for fixed in engine.device_sessions._graphs.values()}.values():
            options = session_options(engine.folder)
            options.optimized_model_filepath = str(tmp_path / "placed.onnx")
            engine.device_sessions._open(fixed, options)
            from_host = {"ids", "speakers"}  # all else is on the device
            for node in onnx.load(tmp_path / "placed.onnx", load_external_data=False).graph.node:
                assert node.op_type != "MemcpyToHost", fixed.graph
                assert node.op_type != "MemcpyFromHost" or node.input[0] in from_host, (fixed.graph, node.input)
                if from_host & set(node.input):
                    from_host |= set(node.output)


@pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic"])
def test_every_tile_scores_as_on_the_cpu(trained, arch, device):
    """Each list is as long as its tile takes, and its texts are as long as makes it take that tile."""
    with Matcher.load(trained(arch, max_tokens=50), device=device, cache_mb=64) as loaded:
        engine, met = engine_of(loaded), set()
        score = engine.device_sessions.score
        engine.device_sessions.score = lambda tile, inputs: met.add(tile) or score(tile, inputs)
        tiles = [shape for shape in engine.device_sessions._graphs if isinstance(shape, Tile)]
        # A software adapter takes long over the largest, so only the hybrid's run, at one length.
        small = [tile for tile in tiles if tile.conversations * tile.room.candidates <= 128]
        tiles = [tile for tile in tiles if tile in small or (tile.length == 32 and arch == "hybrid")]
        for conversations, (candidates, pieces), length in tiles:
            padding = "order " * (22 if pieces > 3 * candidates else 0)
            replies = [padding + text for text in sentences(candidates, seed=length, longest=4)]
            turns = [["order " * (length - 10), text] for text in sentences(conversations, longest=4)]
            assert_same_as_cpu(loaded, [(messages, replies) for messages in turns])
        assert met == set(tiles)


def test_rows_that_were_evicted_are_written_again(model, device):
    first = (["where is my parcel"], sentences(10, seed=99))
    with Matcher.load(model, device=device, cache_mb=0, gpu_memory_mb=16) as loaded:
        loaded.score(*first)
        assert work(loaded, *first) == (1, 0)
        for seed in range(20):
            if engine_of(loaded).counts.encoded > 2 * engine_of(loaded).plan.block_size:
                break
            assert_same_as_cpu(loaded, [(["hi"], sentences(15, seed=seed, longest=60))])
        assert work(loaded, *first)[1] == 10
        assert_same_as_cpu(loaded, [first])


def test_many_threads_and_two_models_share_the_device(on_gpu, model, matcher, device):
    requests = requests_with_candidates(1, 12)
    with Matcher.load(model, device=device, cache_mb=8) as second, ThreadPoolExecutor(6) as threads:
        scores = threads.map(lambda loaded, request: loaded.score(*request), [on_gpu, second] * 6, requests)
        for found, request in zip(scores, requests, strict=True):
            np.testing.assert_allclose(found, matcher.score(*request), atol=1e-3)
    with pytest.raises(ModelError, match="closed"):
        second.score(*requests[0])
    assert_same_as_cpu(on_gpu, requests[:1])


def test_arank_puts_waiting_requests_in_one_tile(on_gpu, matcher):
    # A long last message would be read in passages, one after another.
    requests = [([*messages[:-1], "my order"], candidates) for messages, candidates in requests_with_candidates(2, 8)]
    counts = engine_of(on_gpu).counts

    async def ask():
        return await asyncio.gather(*(on_gpu.arank(*request) for request in requests))

    before = counts.graph_runs
    for ranked, request in zip(asyncio.run(ask()), requests, strict=True):
        expected = matcher.score(*request)
        assert [result.score for result in ranked] == pytest.approx(sorted(expected, reverse=True), abs=1e-3)
    assert counts.graph_runs - before < len(requests)


def test_a_pool_that_the_gpu_indexed_replies_as_on_the_cpu(on_gpu, matcher, tmp_path):
    replies = [{"id": name, "text": text, "questions": questions} for name, (questions, text) in TOPICS.items()]
    answers = []
    for loaded in (on_gpu, matcher):
        with Pool.open(tmp_path / f"{loaded.device}.db", loaded) as pool:
            pool.add(replies)
            answers.append(
                {reply.id: reply.probability for reply in pool.reply("my parcel is late", min_probability=0)}
            )
    assert next(iter(answers[0])) == "delivery"
    assert answers[0] == pytest.approx(answers[1], abs=2e-3)


def test_an_explanation_has_the_gpus_score(on_gpu, matcher):
    found, expected = (loaded.explain("I want a refund", "Your refund is on its way.") for loaded in (on_gpu, matcher))
    assert found.score == pytest.approx(expected.score, abs=1e-3)


def test_the_server_ranks_on_the_device(model, matcher, device):
    messages, candidates = ["when do you open"], ["Your refund is on its way.", "We open at nine."]
    with serving("--model", model, "--device", device) as server:
        assert httpx.get(f"{server.url}/health").json()["device"] == device
        body = {"messages": messages, "candidates": candidates}
        results = httpx.post(f"{server.url}/v1/rank", json=body, timeout=60).json()["results"]
    assert server.process.returncode in (0, -15)  # the device is freed without a crash
    expected = matcher.rank(messages, candidates)
    assert [result["index"] for result in results] == [result.index for result in expected]
    assert [result["score"] for result in results] == pytest.approx([result.score for result in expected], abs=1e-3)


@ARCHS
def test_a_folder_of_format_1_gives_its_old_scores_once_it_is_renewed(arch, device, tmp_path, cli):
    expected = json.loads((FORMAT_1 / "expected.json").read_bytes())
    cli("export", FORMAT_1 / arch, "--out", tmp_path / "model")
    with Matcher.load(tmp_path / "model", device=device, cache_mb=8) as loaded:
        scores = loaded.score(expected["messages"], expected["candidates"])
    assert scores == pytest.approx(expected["scores"][arch], abs=1e-3)


@ARCHS
def test_fp16_stays_close(trained, arch, device, tmp_path, cli):
    if Device(device).is_emulated():
        pytest.skip("the software adapter has no fp16")
    cli("export", trained(arch), "--precision", "fp16", "--out", tmp_path / "model")
    cli("doctor", "--model", tmp_path / "model", "--device", device)


def test_a_forked_child_gets_an_error_and_no_hang(on_gpu):
    context = multiprocessing.get_context("fork")
    results = context.Queue()

    def child():
        with pytest.raises(DeviceError) as raised:
            on_gpu.score("hi", ["hello"])
        results.put(str(raised.value))

    context.Process(target=child, daemon=True).start()
    assert "fork" in results.get(timeout=60)


@ARCHS
def test_training_on_a_card_exports_what_pytorch_scores_there(arch, tmp_path, monkeypatch):
    import torch

    from matcher.export.parity import torch_scores
    from matcher.export.weights import load_network
    from matcher.training import train

    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no CUDA")
    result = train(make_chats(100), tmp_path / "model", arch=arch, epochs=16, **TINY, **QUICK | {"device": "cuda"})
    assert result.metrics["recall@1"] > 0.5
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    engine = engine_of(Matcher.load(tmp_path / "model", device="cpu"))
    job = engine.read_job(sentences(4), sentences(20, seed=1))
    on_gpu = torch_scores(load_network(engine.folder).cuda(), engine.tokenizer, job)
    np.testing.assert_allclose(on_gpu, engine.score([job])[0].scores, atol=2e-3)
