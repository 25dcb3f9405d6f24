"""The graphs by which a CPU runs a network that has a sparse form.

encode-turn, encode-reply  texts of any length, to their terms and summaries
logits                     one conversation against its candidates
"""

from collections.abc import Iterator
from functools import partial

import torch

from matcher.models.sparse import SparseEncoded, SparseHybrid
from matcher.runtime.folder import InputShapes

from .stages import Stage


def sparse_stages(form: SparseHybrid) -> Iterator[Stage]:
    # One pass on a dummy message shows each stage's widths.
    with torch.no_grad():
        turn, reply = (form.encode(torch.ones(1, 2, dtype=torch.long), side) for side in ("turn", "reply"))
    for side in ("turn", "reply"):
        encode = partial(form.encode, side=side)
        yield Stage(f"encode-{side}", encode, {"ids": ["texts", "length"]}, SparseEncoded._fields)
    inputs: InputShapes = {
        "turn_summaries": ["turns", turn.summary.shape[1]],
        "places": ["turns"],
        "overlaps": ["turns", turn.terms.shape[2], "candidates"],
        "reply_summaries": ["candidates", reply.summary.shape[1]],
    }
    yield Stage("logits", lambda *values: [form.logits(*values).float()], inputs, ["logits"])
