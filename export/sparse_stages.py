"""The graphs by which a CPU runs a network that has a sparse form.

encode-turn, encode-reply  texts of any length, to their terms and summaries
logits                     one conversation against its candidates: the form's `compare`, then its `step` in a loop
"""

from collections.abc import Callable, Iterator
from functools import partial

import onnx
import torch
from onnx import helper
from torch import Tensor

from matcher.export.stages import Stage
from matcher.export.tracing import OPSET
from matcher.models.network import SparseEncoded, SparseForm
from matcher.runtime.folder import InputShapes

Tracer = Callable[[Stage], onnx.ModelProto]

# The dummy pass has this many candidates, and no other axis of its inputs to `step` may be as long.
_CANDIDATES = 1009


def sparse_graphs(form: SparseForm, trace_linked: Tracer, trace_whole: Tracer) -> dict[str, onnx.ModelProto]:
    """`trace_linked` points into the weights' file. A loop's body has few weights, and `trace_whole` embeds them."""
    *encoders, compare, step = _stages(form)
    graphs = {stage.name: trace_linked(stage) for stage in encoders}
    return graphs | {"logits": _with_loop(trace_linked(compare), trace_whole(step))}


def _stages(form: SparseForm) -> Iterator[Stage]:
    # One pass on a dummy message shows each stage's widths.
    with torch.no_grad():
        ids = torch.ones(1, 2, dtype=torch.long)
        turn, reply = form.encode(ids, "turn"), form.encode(ids, "reply")
        channels = turn.terms.shape[2]
        overlaps = turn.summary.new_zeros(1, channels, _CANDIDATES)
        compared = form.compare(turn.summary, ids[:, 0], overlaps, reply.summary.expand(_CANDIDATES, -1))

    for side in ("turn", "reply"):
        encode = partial(form.encode, side=side)
        yield Stage(f"encode-{side}", encode, {"ids": ["texts", "length"]}, SparseEncoded._fields)

    def compare(*inputs: Tensor) -> list[Tensor]:
        direct, keys, by_turn = form.compare(*inputs)
        return [direct, keys, *by_turn]

    by_turn = {f"by_turn_{number}": values[0] for number, values in enumerate(compared.by_turn)}
    inputs: InputShapes = {
        "turn_summaries": ["turns", turn.summary.shape[1]],
        "places": ["turns"],
        "overlaps": ["turns", channels, "candidates"],
        "reply_summaries": ["candidates", reply.summary.shape[1]],
    }
    yield Stage("logits", compare, inputs, ["direct", "step/keys", *by_turn], integers={"places"})

    inputs = {
        name: ["candidates" if size == _CANDIDATES else size for size in example.shape]
        for name, example in ({"state": compared.keys, "keys": compared.keys} | by_turn).items()
    }
    yield Stage("step", form.step, inputs, ["next_state", "salience", "vote"])


def _with_loop(compare: onnx.ModelProto, step: onnx.ModelProto) -> onnx.ModelProto:
    """`compare`, with `step` in a loop after it. Unrolled, the steps would have ten times the nodes to fetch."""
    by_turn = [output.name for output in compare.graph.output[2:]]
    ending = onnx.parser.parse_model(f"""
        <ir_version: {compare.ir_version}, opset_import: ["": {OPSET}]>
        ending () => (float[candidates] logits)
        <int64[1] over_turns = {{0}}, int64[1] flat = {{-1}}>
        {{
            last_state, saliences, votes = Scan <num_scan_inputs = {len(by_turn)}> (zeros, {", ".join(by_turn)})
            peak = ReduceMax(saliences, over_turns)
            below_peak = Sub(saliences, peak)
            attention = Exp(below_peak)
            weighted_votes = Mul(attention, votes)
            sum_of_votes = ReduceSum(weighted_votes, over_turns)
            sum_of_attention = ReduceSum(attention, over_turns)
            sequential = Div(sum_of_votes, sum_of_attention)
            flat_sequential = Reshape(sequential, flat)
            flat_direct = Reshape(direct, flat)
            sums = Add(flat_direct, flat_sequential)
            logits = Cast <to = {onnx.TensorProto.FLOAT}> (sums)
        }}
    """).graph
    body = onnx.compose.add_prefix_graph(step.graph, "step/")
    del body.input[1]  # the keys are the same at every step, so the body reads those of the graph around it
    ending.node[0].attribute.append(helper.make_attribute("body", body))
    graph = compare.graph
    graph.node.extend([helper.make_node("Sub", ["step/keys", "step/keys"], ["zeros"]), *ending.node])
    graph.initializer.extend(ending.initializer)
    del graph.output[:]
    graph.output.extend(ending.output)
    return compare
