"""The graphs by which a CPU runs a network that has a sparse form.

encode-turn, encode-reply  texts of any length, to their terms and summaries
compare                    a conversation against its candidates, as far as that needs no recurrence for each candidate
sequential                 that recurrence: a loop over the turns, around the form's `step`
"""

from collections.abc import Iterator
from functools import partial

import onnx
import torch
from onnx import helper

from matcher.export.stages import Stage
from matcher.export.tracing import OPSET
from matcher.models.network import Compared, Network, SparseEncoded
from matcher.runtime.folder import InputShapes


def sparse_stages(network: Network) -> Iterator[Stage]:
    form = network.sparse_form()
    if form is None:
        return
    # One pass on a dummy message shows each stage's widths.
    with torch.no_grad():
        ids = torch.ones(1, 2, dtype=torch.long)
        turn, reply = form.encode(ids, "turn"), form.encode(ids, "reply")
        channels = turn.terms.shape[2]
        compared = form.compare(turn.summary, ids[:, 0], turn.summary.new_zeros(1, channels, 1), reply.summary)

    for side in ("turn", "reply"):
        encode = partial(form.encode, side=side)
        yield Stage(f"encode-{side}", encode, {"ids": ["texts", "length"]}, SparseEncoded._fields)
    inputs: InputShapes = {
        "turn_summaries": ["turns", turn.summary.shape[1]],
        "places": ["turns"],
        "overlaps": ["turns", channels, "candidates"],
        "reply_summaries": ["candidates", reply.summary.shape[1]],
    }
    yield Stage("compare", form.compare, inputs, Compared._fields, integers={"places"})
    inputs = {
        "state": ["candidates", compared.keys.shape[1]],
        "keys": ["candidates", compared.keys.shape[1]],
        "turn_matches": [compared.matches.shape[1], "candidates"],
        "turn": list(compared.turns.shape[1:]),
    }
    yield Stage("step", form.step, inputs, ["next_state", "salience", "vote"])


def sequential_graph(step: onnx.ModelProto) -> onnx.ModelProto:
    """`step` in a loop, and the attention over its votes. Unrolled, it has ten times the nodes to fetch from memory."""
    element = step.graph.input[0].type.tensor_type.elem_type
    real = onnx.TensorProto.DataType.Name(element).lower()
    model = onnx.parser.parse_model(f"""
        <ir_version: {step.ir_version}, opset_import: ["": {OPSET}], producer_name: "{step.producer_name}">
        sequential ({real}[candidates, ?] keys, {real}[count, ?, candidates] matches, {real}[count, ?, ?] turns)
            => ({real}[1, candidates] scores)
        <int64[1] over_turns = {{0}}>
        {{
            first_state = Sub(keys, keys)
            last_state, saliences, votes = Scan <num_scan_inputs = 2> (first_state, matches, turns)
            peak = ReduceMax(saliences, over_turns)
            below_peak = Sub(saliences, peak)
            attention = Exp(below_peak)
            weighted_votes = Mul(attention, votes)
            sum_of_votes = ReduceSum <keepdims = 0> (weighted_votes, over_turns)
            sum_of_attention = ReduceSum <keepdims = 0> (attention, over_turns)
            scores = Div(sum_of_votes, sum_of_attention)
        }}
    """)
    body = onnx.GraphProto()
    body.CopyFrom(step.graph)
    del body.input[1]  # the keys are the same at every step, so the body reads those of the graph around it
    model.graph.node[1].attribute.append(helper.make_attribute("body", body))
    return model
