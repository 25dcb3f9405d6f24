"""Choosing and loading the plan by which a device runs a model's graphs."""

from .cpu.dense import DensePlan
from .cpu.sparse import SparsePlan
from .errors import DeviceError
from .folder import ModelFolder, cpu_graphs
from .gpu.plan import GpuPlan
from .gpu.sessions import DeviceSessions
from .gpu.tiles import Tiles
from .graphs.cache import Cache, Counts
from .graphs.devices import Device
from .graphs.sessions import Sessions
from .text.tokens import TextTokenizer
from .threads.workers import Workers


def load_cpu_plan(
    folder: ModelFolder, tokenizer: TextTokenizer, cache_bytes: int, counts: Counts, workers: Workers
) -> tuple[SparsePlan | DensePlan, Cache, Sessions]:
    # The sparse plan has few sessions, and caches many tiny arrays. Without arenas those settle in the holes that runs
    # leave in the heap, and a full cache then takes three times its budget.
    sessions = Sessions(folder, cpu_graphs(folder.manifest), counts, with_arenas=folder.manifest.sparse)
    cache = Cache(cache_bytes, counts)
    plan = SparsePlan if folder.manifest.sparse else DensePlan
    return plan(folder.manifest, tokenizer, sessions, cache, counts, workers), cache, sessions


def load_gpu_plan(
    folder: ModelFolder, tokenizer: TextTokenizer, cache_bytes: int, counts: Counts, device: Device
) -> GpuPlan:
    """A plan that is ready for traffic. Raises DeviceError if the device cannot run the model."""
    manifest = folder.manifest
    if not manifest.gpu_bytes:
        raise device.failure("this model's GPU graphs are from an earlier release", folder.renewal)
    device.prepare()
    tiles = Tiles(manifest, device, cache_bytes)
    sessions = DeviceSessions(folder, device, tiles, counts)
    try:
        sessions.make_table()
        plan = GpuPlan(manifest, tokenizer, sessions, tiles, counts)
        if not device.is_emulated():
            plan.warm(list(tiles.graphs))
        elif device.kind != "cpu":  # a software adapter would take minutes over the large shapes
            plan.warm(tiles.stores[:1])
    except DeviceError:
        sessions.close()
        raise
    except Exception as error:  # ONNX Runtime's errors have no common base
        sessions.close()
        remedy = "give gpu_memory_mb no more than the GPU has free"
        if manifest.precision == "fp16":
            remedy += "; if the GPU lacks fp16, export the model as fp32"
        raise device.failure(f"its first runs failed ({str(error).strip()})", remedy) from error
    return plan
