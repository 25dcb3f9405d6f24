"""One GPU provider's latency, beside the CPU's and that of the same network in eager PyTorch. All take turns."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch

from benchmarks.baselines import model_folder
from matcher import Matcher
from matcher.data.sources import Source
from matcher.evaluation.speed import timed
from matcher.evaluation.workloads import CASES, Sample, corpus_samples, generated_samples
from matcher.export.parity import torch_scores
from matcher.export.weights import load_network
from matcher.models.network import Network
from matcher.runtime.engine import Engine
from matcher.runtime.graphs.devices import Device
from matcher.runtime.threads.workers import usable_cpus


class Timing(NamedTuple):
    """Medians, in milliseconds."""

    model: str
    candidates: int
    case: str
    gpu: float
    cpu: float
    eager: float


def eager_device() -> torch.device:
    """The card that PyTorch can use, or the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def time_provider(device: str, models: Sequence[str], corpus: Path | None, requests: int) -> list[Timing]:
    """`models` are folders, or names of the papers' architectures, which get random weights at the papers' sizes."""
    timings = []
    for model in models:
        folder = model_folder(model)
        network = load_network(folder).to(eager_device())
        with (
            closing(Engine(folder, Device.parse(device), usable_cpus())) as gpu,
            closing(Engine(folder, Device(), usable_cpus())) as cpu,
        ):
            # In eager PyTorch, DUA's attention over 1,000 candidates would not fit on most cards.
            for candidates in (100,) if folder.manifest.fuses else (100, 1000):
                samples = _samples(corpus, candidates)[:requests]
                for case in CASES:
                    sides = [partial(_prepare, gpu, case), partial(_prepare, cpu, case), partial(_eager, network, cpu)]
                    timings.append(Timing(model, candidates, case, *_median_ms(sides, samples)))
    return timings


def _samples(corpus: Path | None, candidates: int) -> list[Sample]:
    return corpus_samples(Source(corpus), 10, candidates) if corpus else generated_samples(10, candidates)


def _prepare(engine: Engine, case: str, sample: Sample) -> Callable[[], object]:
    return sample.prepare(Matcher(engine), case)


def _eager(network: Network, engine: Engine, sample: Sample) -> Callable[[], object]:
    """One batch at the full length, with no cache. Reading the scores back waits for the card."""
    return lambda: torch_scores(network, engine.tokenizer, engine.read_job(sample.messages, sample.candidates))


def _median_ms(sides: Sequence[Callable[[Sample], Callable[[], object]]], samples: Sequence[Sample]) -> list[float]:
    _warm_up, *rounds = ([timed(prepare(sample)) for prepare in sides] for sample in [samples[0], *samples])
    return [1000 * median(seconds) for seconds in zip(*rounds, strict=True)]
