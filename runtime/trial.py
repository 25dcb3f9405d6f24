"""The device "auto": a GPU is taken only if a short trial shows that it is quicker than the CPU."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median

from .engine import Engine
from .errors import DeviceError
from .graphs.devices import Device, automatic_choices
from .graphs.jobs import Job
from .text.messages import alternate

logger = logging.getLogger(__name__)

_CASES = ("known", "new")  # what the candidates are, at a conversation's next turn
_CANDIDATES = 100
_ROUNDS = 9
_SECONDS = 1  # after which no round begins
_GAIN = 1.1  # a smaller one may be noise
_SENTENCE = "thank you we can book that for two people at six and send the details of your order to the new address"


def quickest(load: Callable[[Device], Engine], gpu_memory_mb: int) -> Engine:
    """The first GPU that loads and wins its trial, or else the CPU. It logs why."""
    with ExitStack() as to_close:
        cpu = load(Device(memory_mb=gpu_memory_mb))
        to_close.callback(cpu.close)
        choices = automatic_choices()
        if not choices:
            logger.info("running on the CPU: no NVIDIA driver was found, and no GPU for the `webgpu` extra")
        for choice in choices:
            gpu = _load_if_quicker(cpu, load, Device.parse(choice, gpu_memory_mb))
            if gpu:
                return gpu
        to_close.pop_all()
    return cpu


def _load_if_quicker(cpu: Engine, load: Callable[[Device], Engine], device: Device) -> Engine | None:
    with ExitStack() as to_close:
        try:
            gpu = load(device)
        except DeviceError as error:
            logger.warning("skipping a GPU: %s", error)
            return None
        to_close.callback(gpu.close)
        on_cpu, on_gpu = _medians(cpu, gpu)
        wins = all(on_cpu[case] >= _GAIN * on_gpu[case] for case in _CASES)
        found = (f"{case} candidates take {on_gpu[case]:.2f} ms, and {on_cpu[case]:.2f} on the CPU" for case in _CASES)
        logger.info("%s %s: %d %s", "running on" if wins else "skipping", device, _CANDIDATES, "; ".join(found))
        if not wins:
            return None
        to_close.pop_all()
    return gpu


def _medians(*engines: Engine) -> list[dict[str, float]]:
    """Each engine's milliseconds in each case. They take turns, and are reset afterwards."""
    times: list[dict[str, list[float]]] = [{case: [] for case in _CASES} for _ in engines]
    deadline = time.perf_counter() + _SECONDS
    for number in range(_ROUNDS):
        candidates = tuple(_text(_CANDIDATES * number + offset) for offset in range(_CANDIDATES))
        for engine, own in zip(engines, times, strict=True):
            for first, case in ((4 * number, "new"), (4 * number + 2, "known")):
                turns = alternate([_text(-first - offset) for offset in range(1, engine.manifest.max_turns + 1)])
                start = time.perf_counter()
                engine.score([Job(turns, candidates)])
                own[case].append(1000 * (time.perf_counter() - start))
        if number and time.perf_counter() > deadline:
            break
    for engine in engines:
        engine.reset()
    # The first round is a warm-up.
    return [{case: median(rounds[1:]) for case, rounds in own.items()} for own in times]


def _text(number: int) -> str:
    """A message of 5 to 20 words, different for each number."""
    words = _SENTENCE.split()
    return " ".join([str(number), *(words[(number + 7 * at) % len(words)] for at in range(4 + number % 16))])
