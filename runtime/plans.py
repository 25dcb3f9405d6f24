"""Choosing and loading the plan by which a device runs a model's graphs."""

from matcher.runtime.cpu.dense import DensePlan
from matcher.runtime.cpu.sparse import SparsePlan
from matcher.runtime.folder import ModelFolder, cpu_graphs
from matcher.runtime.gpu.format1 import Format1Plan, format1_limits
from matcher.runtime.gpu.plan import GpuPlan
from matcher.runtime.gpu.tiles import Tiles
from matcher.runtime.graphs.cache import Cache, Counts
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.sessions import DeviceSessions, Sessions
from matcher.runtime.text.tokens import TextTokenizer
from matcher.runtime.threads.workers import Workers


def load_cpu_plan(
    folder: ModelFolder, tokenizer: TextTokenizer, cache_bytes: int, counts: Counts, workers: Workers
) -> tuple[SparsePlan | DensePlan, Cache, Sessions]:
    cache, sessions = Cache(cache_bytes, counts), Sessions(folder, cpu_graphs(folder.manifest), counts)
    plan = SparsePlan if folder.manifest.sparse else DensePlan
    return plan(folder.manifest, tokenizer, sessions, cache, counts, workers), cache, sessions


def load_gpu_plan(
    folder: ModelFolder, tokenizer: TextTokenizer, cache_bytes: int, counts: Counts, device: Device
) -> GpuPlan | Format1Plan:
    """A plan that is ready for traffic. Raises DeviceError if the device cannot run the model."""
    manifest, memory = folder.manifest, device.memory_mb * 2**20
    device.prepare()
    tiles = Tiles(manifest, device, cache_bytes) if manifest.gpu_bytes else None
    sessions = DeviceSessions(folder, device, tiles.limits if tiles else format1_limits(manifest, memory), counts)
    plan: GpuPlan | Format1Plan
    try:
        if tiles:
            plan = GpuPlan(manifest, tokenizer, sessions, tiles, counts)
        else:  # cached encodings live in the encoder's half of the memory, and must leave it room to work
            plan = Format1Plan(manifest, tokenizer, sessions, Cache(min(cache_bytes, memory // 4), counts), counts)
        if not device.is_emulated():
            plan.warm()
        elif device.kind != "cpu":  # a software adapter would take minutes over the large shapes
            plan.summaries([""], "turn")
    except Exception as error:  # ONNX Runtime's errors have no common base
        sessions.close()
        remedy = "give gpu_memory_mb no more than the GPU has free"
        if manifest.precision == "fp16":
            remedy += "; if the GPU lacks fp16, export the model as fp32"
        raise device.failure(f"its first runs failed ({str(error).strip()})", remedy) from error
    return plan
