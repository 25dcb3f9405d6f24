"""TensorRT engines for a host of the user's own, such as Triton."""

import json
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx

from matcher.runtime.errors import DeviceError
from matcher.runtime.folder import CONFIG, WEIGHTS, Manifest, ModelFolder, engine_graphs
from matcher.runtime.graphs.facts import check_facts
from matcher.runtime.graphs.nvidia import Profile, has_driver, shape_profile
from matcher.runtime.outputs import check_model_output, check_output, write_outputs

from .derived import ENGINE_FACTS, ENGINE_FILES


def export_engines(folder: ModelFolder, out: Path, precision: str, force: bool = False) -> None:
    """Write `encode.engine`, `score.engine`, and `engines.json` with their shapes."""
    _check_folder(folder, out, force)
    trt = load_tensorrt()
    if precision != folder.manifest.precision:
        from .formats import rebuild  # needs torch

        folder = rebuild(folder, precision)
    check_facts(folder)
    graphs = {graph.partition("-")[0]: graph for graph in engine_graphs(folder.manifest)}
    profiles = {name: engine_profile(folder.manifest, graph) for name, graph in graphs.items()}
    engines = {name: build_engine(trt, self_contained(folder, graph), profiles[name]) for name, graph in graphs.items()}
    facts = {
        "format_version": 1,
        "fingerprint": folder.manifest.weights_fingerprint,
        "precision": folder.manifest.precision,
        "builder": f"{trt.__name__} {trt.__version__}",
        "profiles": {
            name: {key: dict(zip(("min", "opt", "max"), shapes, strict=True)) for key, shapes in profile.items()}
            for name, profile in profiles.items()
        },
    }
    files = {out / f"{name}.engine": engine for name, engine in engines.items()}
    write_outputs(files | {out / ENGINE_FACTS: (json.dumps(facts, indent=1) + "\n").encode()})


def _check_folder(folder: ModelFolder, out: Path, force: bool) -> None:
    if (out / CONFIG).exists() and out.resolve() != folder.path:
        check_model_output(out, force, folder.manifest.weights_fingerprint)
    if not out.is_dir():
        check_output(out, [folder.path])
    for name in ENGINE_FILES:
        check_output(out / name, [folder.path])


def engine_profile(manifest: Manifest, graph: str) -> Profile:
    """The range of shapes of one of `engine_graphs`."""
    # DUA's attention takes 4 MB a text, several times over.
    conversations, few, block = (4, 4, 16) if manifest.fuses else (8, 16, 128)
    turns = manifest.max_turns
    minimum = {"texts": min(turns, block), "turns": turns, "replies": block, "conversations": 1, "candidates": few}
    optimum = minimum | {"texts": block, "candidates": block}
    all_turns = turns * conversations
    maximum = optimum | {"texts": max(all_turns, block), "turns": all_turns, "conversations": conversations}
    return shape_profile(manifest, graph, [minimum, optimum, maximum])


def load_tensorrt() -> ModuleType:
    """TensorRT itself needs a GPU to build. TensorRT-RTX does not."""
    if has_driver():
        with suppress(ImportError):
            return import_module("tensorrt")
    with suppress(ImportError):
        import_module("tensorrt_rtx_libs")
        return import_module("tensorrt_rtx_bindings")
    raise DeviceError(
        "building engines needs an NVIDIA GPU and the `tensorrt` extra of reply-matcher, "
        "or the packages tensorrt-rtx-cu13-libs and tensorrt-rtx-cu13-bindings"
    )


def self_contained(folder: ModelFolder, graph: str) -> bytes:
    """A graph with its weights inside."""
    model = onnx.load_from_string(folder.files[f"{graph}.onnx"])
    for tensor in model.graph.initializer:
        location = {entry.key: entry.value for entry in tensor.external_data}
        if location:
            start = int(location["offset"])
            tensor.raw_data = folder.files[WEIGHTS][start : start + int(location["length"])]
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return model.SerializeToString()


def build_engine(trt: Any, graph: bytes, shapes: Profile, workspace: int | None = None) -> bytes:
    """`workspace` caps the bytes that the engine may work in. The default is all that the GPU has."""
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    # Strongly typed: precision is what the graph says.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph):
        raise DeviceError(
            f"TensorRT cannot parse the graph ({parser.get_error(0)}); upgrade it, or use the device cuda"
        )
    profile = builder.create_optimization_profile()
    for name, bounds in shapes.items():
        profile.set_shape(name, *bounds)
    config = builder.create_builder_config()
    config.add_optimization_profile(profile)
    if workspace:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
    config.clear_flag(trt.BuilderFlag.TF32)  # it is on by default, and would round fp32 to ten bits
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise DeviceError("TensorRT could not build the engine, and has logged why; use the device cuda")
    return bytes(engine)
