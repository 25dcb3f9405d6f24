"""The inner values behind one score."""

import numpy as np

from matcher.runtime.engine import Engine
from matcher.runtime.graphs.jobs import Job, speaker_array
from matcher.runtime.results import Explanation, TurnExplanation
from matcher.runtime.text.tokens import pad_ids

_PER_TURN = ("update_gates", "reset_gates", "turn_weights")


def explain(engine: Engine, job: Job) -> Explanation:
    manifest, (candidate,) = engine.manifest, job.candidates
    length, count = manifest.lengths[-1], len(job.turns)
    (scored,) = engine.score([job])
    texts = [turn.text for turn in job.turns] + [""] * (manifest.max_turns - count) + [candidate]
    ids = pad_ids([engine.tokenizer.ids(text)[0] for text in texts], length)
    encoded = engine.on_cpu(f"encode-{length}").run(f"encode-{length}", {"ids": ids})
    inputs = {
        "turn_tokens": encoded[0][:, :-1],
        "turn_summaries": encoded[1][:-1],
        "speakers": speaker_array([job.turns], manifest.max_turns),
        "reply_tokens": encoded[2][:, -1:],
        "reply_summaries": encoded[3][-1:],
    }
    sessions = engine.on_cpu("explain")
    values = zip(sessions.output_names("explain"), sessions.run("explain", inputs), strict=True)
    matrices = {name: value.astype(np.float32) for name, value in values}
    updates, resets, weights = (matrices.pop(name, [None] * count) for name in _PER_TURN)
    reply = engine.tokenizer.pieces(candidate)
    turns = []
    for at, turn in enumerate(job.turns):
        tokens = engine.tokenizer.pieces(turn.text)
        cropped = {name: matrix[at, : len(tokens), : len(reply)] for name, matrix in matrices.items()}
        weight = None if weights[at] is None else float(weights[at])
        role = turn.as_dict()["role"]
        turns.append(TurnExplanation(role, turn.text, tokens, cropped, updates[at], resets[at], weight))
    return Explanation(candidate, reply, float(scored.scores[0]), float(engine.probabilities(scored.scores)[0]), turns)
