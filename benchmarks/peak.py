"""The share of one core's matrix-multiply peak that a request reaches, from text to scores."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import torch
import typer
from onnx import TensorProto, helper, numpy_helper
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.baselines import load
from matcher import Matcher
from matcher.cli.output import print_table
from matcher.data.sources import Source
from matcher.evaluation.speed import measure, timed
from matcher.evaluation.workloads import CASES, corpus_samples, generated_samples
from matcher.export.stages import split_stages
from matcher.export.weights import load_network
from matcher.models.sparse import sparse_form
from matcher.runtime.graphs.sessions import Sessions
from matcher.runtime.matcher import engine_of


def peak_gflops(side: int = 512) -> float:
    square = np.ones((side, side), np.float32)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, square.shape)] for name in "xy"]
    product, weights = helper.make_node("MatMul", ["x", "w"], ["y"]), numpy_helper.from_array(square, "w")
    graph = helper.make_graph([product], "peak", *ends, [weights])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return 2 * side**3 / min(timed(partial(session.run, None, {"x": square})) for _ in range(100)) / 1e9


def flop_counter(matcher: Matcher) -> Callable[[Callable[[], object]], int]:
    """Counts a call's products and convolutions, padding included, by repeating its graph runs in PyTorch."""
    network = load_network(engine_of(matcher).folder)
    functions = {stage.name: stage.function for stage in split_stages(network)}
    if form := sparse_form(network):
        functions |= {f"encode-{side}": partial(form.encode, side=side) for side in ("turn", "reply")}
        functions["logits"] = form.logits
    orders = {stage.name: list(stage.inputs) for stage in split_stages(network)}

    def count(call: Callable[[], object]) -> int:
        with patch.object(Sessions, "run", autospec=True, side_effect=Sessions.run) as runs:
            call()
        with FlopCounterMode(display=False) as counter:
            for (_, name, inputs), _ in runs.call_args_list:
                functions[name](*(torch.tensor(inputs[key]) for key in orders.get(name, inputs)))
        return counter.get_total_flops()

    return count


def main(corpus: Path | None = None) -> None:
    samples, peak, rows = corpus_samples(Source(corpus)) if corpus else generated_samples(), peak_gflops(), []
    for arch in ("hybrid", "smn-dynamic"):
        count = flop_counter(matcher := load(arch, threads=1))
        for case in CASES:
            flops = np.mean([count(sample.prepare(matcher, case)) for sample in samples])
            gflops = flops * measure(matcher, samples, case).per_second / 1e9
            rows.append((arch, case, round(flops / 1e6), round(gflops), f"{gflops / peak:.0%}"))
    print_table(("model", "case", "MFLOP", "GFLOP/s", f"of {peak:.0f} GFLOP/s"), rows)


if __name__ == "__main__":
    typer.run(main)
