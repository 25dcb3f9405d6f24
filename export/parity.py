"""Exported graphs against PyTorch."""

import random
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch

from matcher.models.network import Network
from matcher.runtime.engine import Engine
from matcher.runtime.errors import ModelError
from matcher.runtime.folder import ModelFolder, engine_graphs, gpu_lengths
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.jobs import Job, speaker_array
from matcher.runtime.graphs.sessions import Sessions
from matcher.runtime.text.messages import alternate
from matcher.runtime.text.tokens import TextTokenizer, pad_ids

TOLERANCE = {"fp32": 1e-4, "fp16": 0.25}

_CONVERSATION = ("Hi, my order 4821 has not arrived.", "Sorry about that. Which address did you give?", "12 Elm Road")
_REPLIES = ("Thanks. Order 4821 is on its way to 12 Elm Road.", "We open at nine.", "", "🙂", "[PAD] 退款")


def probes(network: Network, tokenizer: TextTokenizer) -> list[Job]:
    """Plain sentences, odd ones, and texts that fill each bucket to its edge and just past it."""
    config, words = network.config, _random_words(network, tokenizer)
    edges = [length - network.margin for length in network.buckets()]
    counts = {1, config.max_tokens, *edges, *(edge + 1 for edge in edges)}
    texts = [" ".join(words), *(_text_of(tokenizer, words, count) for count in sorted(counts))]
    turns = [texts[at % len(texts)] for at in range(config.max_turns)]
    return [
        Job(alternate(_CONVERSATION)[-config.max_turns :], _REPLIES),
        Job(alternate([""]), _REPLIES[:3]),
        Job(alternate(turns), tuple(texts)),
        *(Job(alternate([turn]), (reply,)) for turn, reply in zip(texts, reversed(texts), strict=True)),
    ]


def torch_scores(network: Network, tokenizer: TextTokenizer, job: Job) -> np.ndarray:
    """At the full length, with no bucket and no cache."""
    config, device = network.config, next(network.parameters()).device
    texts = [turn.text for turn in job.turns] + [""] + list(job.candidates)
    ids = torch.from_numpy(pad_ids([tokenizer.ids(text)[0] for text in texts], network.length)).to(device)
    speakers = torch.from_numpy(speaker_array([job.turns], config.max_turns)).to(device)
    turns = torch.arange(config.max_turns, device=device).clamp(max=len(job.turns))[None]
    replies = torch.arange(len(job.turns) + 1, len(texts), device=device)[None]
    with torch.no_grad():
        encoded = network.encode(ids)
        own_turns = encoded.turn_tokens[:, turns], encoded.turn_summary[turns]
        logits = network.score(*own_turns, speakers, encoded.reply_tokens[:, replies], encoded.reply_summary[replies])
    return logits[0].float().cpu().numpy()


def check_folder(network: Network, folder: ModelFolder, samples: Sequence[Job]) -> float:
    """The largest difference over both plans and the graphs of engine files. Raises if it is too large."""
    with closing(Engine(folder, Device(), cache_mb=0)) as on_cpu:
        tokenizer = on_cpu.tokenizer
        jobs = [*probes(network, tokenizer), *samples]
        # One at a time, so that each text runs in its own bucket.
        found = [on_cpu.score([job])[0].scores for job in jobs]
    # A tile is slow on a CPU, so it gets one batch, and one job for each length.
    by_length = _tile_probes(network, tokenizer)
    with closing(Engine(folder, Device(), cache_mb=0, tiled=True)) as tiled:
        found += [scored.scores for scored in tiled.score(jobs[:2])]
        found += [tiled.score([job])[0].scores for job in by_length]
    found.append(_engine_scores(folder, tokenizer, jobs[0]))
    jobs += [*jobs[:2], *by_length, jobs[0]]
    expected = {job: torch_scores(network, tokenizer, job) for job in dict.fromkeys(jobs)}
    return check(np.concatenate(found), np.concatenate([expected[job] for job in jobs]), folder.manifest.precision)


def check(found: np.ndarray, expected: np.ndarray, precision: str) -> float:
    error = float(np.abs(found - expected).max())
    # Rounding grows with a logit's parts, which can be large and cancel. The largest logit estimates their size.
    limit = TOLERANCE[precision] * (max(np.abs(expected).max() / 10, 1) if precision == "fp32" else 1)
    if not error <= limit:
        raise ModelError(
            f"the export differs from PyTorch by {error:.2g}, over the limit of {limit:.2g}, so it was "
            "not written; upgrade torch and onnxscript, and keep to fp32 if this was fp16"
        )
    return error


def _tile_probes(network: Network, tokenizer: TextTokenizer) -> list[Job]:
    words = _random_words(network, tokenizer)
    texts = (_text_of(tokenizer, words, length - network.margin) for length in gpu_lengths(network.buckets()))
    return [Job(alternate([text]), (text, _REPLIES[1])) for text in texts]


def _engine_scores(folder: ModelFolder, tokenizer: TextTokenizer, job: Job) -> np.ndarray:
    manifest, turns = folder.manifest, len(job.turns)
    encode, score = engine_graphs(manifest)
    sessions = Sessions(folder, [encode, score], Counts())
    texts = [*(turn.text for turn in job.turns), *job.candidates]
    encoded = sessions.run(encode, {"ids": pad_ids([tokenizer.ids(text)[0] for text in texts], manifest.lengths[-1])})
    inputs = dict(zip(sessions.output_names(encode), encoded, strict=True)) | {
        "turn_picks": pad_ids([list(range(turns))], manifest.max_turns),
        "speakers": speaker_array([job.turns], manifest.max_turns),
        "reply_picks": np.arange(turns, len(texts), dtype=np.int64)[None],
    }
    return sessions.run(score, inputs)[0][0]


def _random_words(network: Network, tokenizer: TextTokenizer) -> list[str]:
    rng, count = random.Random(0), 3 * network.length
    return [tokenizer.spell(rng.randrange(1, tokenizer.vocabulary_size)).strip() for _ in range(count)]


def _text_of(tokenizer: TextTokenizer, words: list[str], count: int) -> str:
    text = ""
    for word in words:
        longer = f"{text} {word}"
        if len(tokenizer.ids(longer)[0]) <= count:
            text = longer
    return text
