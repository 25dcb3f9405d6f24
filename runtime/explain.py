"""The intermediate values behind one score."""

import numpy as np

from .engine import Engine
from .errors import ModelError
from .graphs.jobs import Job, Scored, speaker_array
from .long_messages import split_long_message
from .results import Explanation, TurnExplanation
from .text.tokens import pad_ids

_PER_TURN = ("update_gates", "reset_gates", "turn_weights")
_PART = "part/"


def explain(engine: Engine, request: Job) -> Explanation:
    manifest, (candidate,) = engine.manifest, request.candidates
    job, scored, penalty, passage = _best_passage(engine, request)
    texts = [turn.text for turn in job.turns] + [""] * (manifest.max_turns - len(job.turns)) + [candidate]
    ids = pad_ids([engine.tokenizer.ids(text)[0] for text in texts], manifest.lengths[-1])
    speakers, sessions = speaker_array([job.turns], manifest.max_turns), engine.on_cpu("explain")
    names, score = sessions.output_names("explain"), float(scored.scores[0])
    if not any(name.startswith(_PART) for name in names):
        raise ModelError(f"this model's graph for `explain` is from an earlier release; {engine.folder.renewal}")
    outputs = dict(zip(names, sessions.run("explain", {"ids": ids, "speakers": speakers}), strict=True))
    parts = {name.removeprefix(_PART): float(outputs.pop(name)[0]) for name in names if name.startswith(_PART)}
    # Rounding, or scoring on another device, leaves a small difference. It goes to the last part, so the parts add up.
    last = next(reversed(parts))
    parts[last] += score - sum(parts.values())
    if penalty:
        parts["passage"], score = -penalty, score - penalty

    matrices = {name: value.astype(np.float32) for name, value in outputs.items()}
    updates, resets, weights = (matrices.pop(name, [None] * len(job.turns)) for name in _PER_TURN)
    reply = engine.tokenizer.spellings(candidate)
    turns = []
    for row, turn in enumerate(job.turns):
        tokens = engine.tokenizer.spellings(turn.text)
        cropped = {name: matrix[row, : len(tokens), : len(reply)] for name, matrix in matrices.items()}
        weight = None if weights[row] is None else float(weights[row])
        role = turn.as_dict()["role"]
        turns.append(TurnExplanation(role, turn.text, tokens, cropped, updates[row], resets[row], weight))
    return Explanation(candidate, reply, score, float(engine.probabilities(np.array(score))), turns, parts, passage)


def _best_passage(engine: Engine, request: Job) -> tuple[Job, Scored, float, str | None]:
    """The job that gives the score, and its result; for a long message, also its penalty and its passage."""
    passages = split_long_message(request, engine.tokenizer)
    if passages is None:
        return request, engine.score([request])[0], 0.0, None
    coherence, *results = engine.score([passages.coherence, *passages.jobs])
    penalties = passages.penalties(coherence)
    best = int(np.argmax([scored.scores[0] for scored in results] - penalties))
    job = passages.jobs[best]
    return job, results[best], float(penalties[best]), job.turns[passages.turn_index].text
