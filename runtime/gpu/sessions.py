"""Graphs on a GPU, and the tensors that stay there. The CPU provider can stand in, and then takes the same path.

A wait is a call that returns only when the device has caught up. By ONNX Runtime's source, a run copies the arrays that
it is fed on the stream that then reads them, and ends with a wait for all its streams. So whatever one run has written,
the next can read. Binding an array starts a copy that no run is ordered after, and that needs a wait of its own.
"""

import os
import threading
import weakref
from collections.abc import Hashable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import onnxruntime as ort

from ..errors import DeviceError, ModelError
from ..folder import ModelFolder
from ..graphs import nvidia, webgpu
from ..graphs.cache import Cache, Counts
from ..graphs.devices import PROVIDERS, Device
from ..graphs.nvidia import FixedGraph
from ..graphs.sessions import open_on_cpu, session_options
from .tiles import Store, Tile, Tiles


class DeviceSessions:
    """A session for each of the shapes of `Tiles`, opened at its first run. They run only inside `exclusive`."""

    def __init__(self, folder: ModelFolder, device: Device, tiles: Tiles, counts: Counts) -> None:
        self._folder, self._device, self._counts = folder, device, counts
        self._table_shape = np.array([tiles.table_rows, tiles.row_width], np.int64)
        # These two hand out memory, and `Tiles` has counted how much.
        uncapped = {name: FixedGraph(name, {}, device.memory_mb * 2**20) for name in ("blank", "keep")}
        self._graphs: dict[Any, FixedGraph] = {**tiles.graphs, **uncapped}
        # One run at a time: the memory cap then holds for any number of callers.
        self._lock = webgpu.LOCK if device.kind == "webgpu" else threading.RLock()
        self._process = os.getpid()
        self._sessions: dict[Hashable, ort.InferenceSession] = {}
        self._bindings: dict[Hashable, ort.IOBinding] = {}
        self._table: dict[str, ort.OrtValue] = {}
        self._holders: list[Any] = [self._bindings, self._table, self._sessions]
        # Freeing memory uses the device too, so the garbage collector must also wait its turn.
        self.close = weakref.finalize(self, _free, self._holders, self._lock, self._process)

    def exclusive(self) -> AbstractContextManager[object]:
        """Holds the device for the calling thread. Raises DeviceError in a child of the process that loaded it."""
        if os.getpid() != self._process and self._device.kind != "cpu":
            raise DeviceError("a GPU does not survive a fork; load the model in each worker, after it has started")
        return self._lock

    def make_table(self) -> None:
        with self.exclusive():
            self._table |= self._leave_on_device("blank", {"shape": self._table_shape})

    def keep(self, rows: Mapping[str, np.ndarray]) -> dict[str, ort.OrtValue]:
        """Copies on the device, for `score`."""
        kept = self._leave_on_device("keep", {f"sent_{name}": values for name, values in rows.items()})
        return {name: kept[name] for name in rows}

    def free_on_close(self, cache: Cache) -> None:
        """For a cache that holds what `keep` returns."""
        self._holders.insert(0, cache)

    def score(self, tile: Tile, inputs: Mapping[str, Any]) -> np.ndarray:
        """A tile's logits. Its arrays are fed and not bound, so it waits once."""
        session = self._session(tile)
        self._count_run(inputs, waits=1)
        return session.run(["logits"], {**inputs, **self._table})[0]

    def write(self, store: Store, inputs: Mapping[str, np.ndarray], outputs: tuple[str, ...]) -> list[np.ndarray]:
        """Run a `store` graph. Only a binding lets it write the table in place. `outputs` come to the host."""
        session = self._session(store)
        if (store, outputs) not in self._bindings:
            binding = self._bindings[store, outputs] = session.io_binding()
            for name in outputs:
                binding.bind_output(name, "cpu")
            binding.bind_ortvalue_input("table", self._table["table"])
            binding.bind_ortvalue_output("new_table", self._table["table"])
        values = self._run_bound(session, self._bindings[store, outputs], inputs)
        return [value.numpy().copy() for value in values[: len(outputs)]]

    def placement(self) -> list[tuple[str, str]]:
        """The provider and the operator of every node. Each graph is loaded once more, at one shape, to find them."""
        nodes = []
        for fixed in {fixed.graph: fixed for fixed in self._graphs.values() if fixed.sizes}.values():
            options = session_options(self._folder)
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
            with self.exclusive():
                nodes += _placed_nodes(self._open(fixed, options))
        return nodes

    def _leave_on_device(self, graph: str, inputs: Mapping[str, np.ndarray]) -> dict[str, ort.OrtValue]:
        session = self._session(graph)
        binding, names = session.io_binding(), [output.name for output in session.get_outputs()]
        for name in names:
            binding.bind_output(name, self._device.memory_kind, self._device.index)
        return dict(zip(names, self._run_bound(session, binding, inputs), strict=True))

    def _run_bound(
        self, session: ort.InferenceSession, binding: ort.IOBinding, inputs: Mapping[str, np.ndarray]
    ) -> list[ort.OrtValue]:
        self._count_run(inputs, waits=2)
        for name, values in inputs.items():
            binding.bind_cpu_input(name, np.ascontiguousarray(values))
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        return binding.get_outputs()

    def _count_run(self, inputs: Mapping[str, Any], waits: int) -> None:
        self._counts.graph_runs += 1
        self._counts.waits += waits
        self._counts.bytes_sent += sum(value.nbytes for value in inputs.values() if isinstance(value, np.ndarray))

    def _session(self, shape: Hashable) -> ort.InferenceSession:
        if shape not in self._sessions:
            if not self.close.alive:
                raise ModelError("this Matcher is closed; load the model again")
            self._sessions[shape] = self._open(self._graphs[shape], session_options(self._folder))
        return self._sessions[shape]

    def _open(self, fixed: FixedGraph, options: ort.SessionOptions) -> ort.InferenceSession:
        folder, device = self._folder, self._device
        for axis, size in fixed.sizes.items():
            options.add_free_dimension_override_by_name(axis, size)
        if device.kind == "cpu":
            return open_on_cpu(folder, fixed.graph, options)
        content, providers, wanted = folder.files[f"{fixed.graph}.onnx"], None, webgpu.PROVIDER
        if device.kind == "webgpu":
            webgpu.add_provider(options)
            content = webgpu.widened(content) if folder.manifest.precision == "fp32" else webgpu.with_fp32_grus(content)
        else:
            providers = [(PROVIDERS["cuda"], nvidia.cuda_options(device.index, fixed.memory))]
            if device.kind == "tensorrt" and fixed.sizes:  # the others compute nothing
                providers.insert(
                    0, (PROVIDERS["tensorrt"], nvidia.tensorrt_options(device.index, fixed, folder.manifest))
                )
            wanted = providers[0][0]
        try:
            session = ort.InferenceSession(content, options, providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise device.failure(str(error).strip()) from error
        # A provider whose libraries do not load is dropped without an error.
        if session.get_providers()[0] != wanted:
            raise device.failure(f"ONNX Runtime could not load {wanted}, and has logged the library it lacks")
        return session


def _placed_nodes(session: ort.InferenceSession) -> list[tuple[str, str]]:
    parts = session.get_provider_graph_assignment_info()
    return [(part.ep_name, node.op_type) for part in parts for node in part.get_nodes()]


def _free(holders: list[Any], lock: AbstractContextManager[object], process: int) -> None:
    if os.getpid() == process:  # in a forked child, the lock may be held by a thread that is gone
        with lock:
            for holder in holders:
                holder.clear()
