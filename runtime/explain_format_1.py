"""Explaining with a model folder of format 1, whose `explain` graph reads encodings and returns no parts."""

from typing import Any

import numpy as np

from matcher.runtime.engine import Engine


def explain_format_1(
    engine: Engine, ids: np.ndarray, speakers: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """The graph's outputs, and the parts. The sequential part is left at zero: it is the rest of the score."""
    manifest, length = engine.manifest, ids.shape[1]

    def run(graph: str, **inputs: np.ndarray) -> list[Any]:
        return engine.on_cpu(graph).run(graph, inputs)

    encoded = run(f"encode-{length}", ids=ids)
    turns, turn_summaries, reply, reply_summary = (
        encoded[0][:, :-1],
        encoded[1][:-1],
        encoded[2][:, -1:],
        encoded[3][-1:],
    )
    values = run(
        "explain",
        turn_tokens=turns,
        turn_summaries=turn_summaries,
        speakers=speakers,
        reply_tokens=reply,
        reply_summaries=reply_summary,
    )
    outputs = dict(zip(engine.on_cpu("explain").output_names("explain"), values, strict=True))
    if not manifest.vector_size:
        return outputs, {"sequential": 0.0}

    # A context starts with its vector, its mask and its overlap weights. A part is what zeroing its numbers takes away.
    (context,) = run("context", turn_summaries=turn_summaries[None], speakers=speakers)
    contexts, weights = context.repeat(3, axis=0), manifest.vector_size + manifest.max_turns
    contexts[1, : manifest.vector_size] = contexts[2, weights : weights + manifest.max_turns] = 0
    piece = manifest.reply_piece
    pieces = np.pad(reply[:, 0], ((0, 0), (0, -length % piece), (0, 0))).reshape(len(reply), -1, piece, reply.shape[3])
    matches = run(f"match-{length}x{piece}", turns=turns, replies=pieces)[0].sum(axis=0, keepdims=True)
    (logits,) = run(
        "accumulate",
        matches=matches.repeat(3, axis=0),
        reply_summaries=reply_summary.repeat(3, axis=0),
        contexts=contexts,
        owners=np.arange(3),
    )
    return outputs, {"vector": float(logits[0] - logits[1]), "overlap": float(logits[0] - logits[2]), "sequential": 0.0}
