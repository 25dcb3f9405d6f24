"""The trained reader, which ships with the package. `matcher/models/reader.py` has its layers."""

from functools import cache
from pathlib import Path

import numpy as np

from ...graphs.sessions import small_session
from .inputs import Inputs
from .lexicon import Lexicon

FOLDER = Path(__file__).with_name("reader")
GRAPH, LEXICON = "reader.onnx", "lexicon.npz"
# The graph's inputs and outputs, with the axes that follow the batch's.
INPUTS = {
    "matches": ("replies", "passages"),
    "word_matches": ("replies", "passages", "words"),
    "passage_facts": ("passages",),
    "word_facts": ("passages", "words"),
    "word_vectors": ("passages", "words"),
    "is_reply": ("replies",),
}
OUTPUTS = {"logits": ("replies",), "weights": ("replies", "passages")}
WORD_SCALE = np.float32(1 / 32)  # from the lexicon's int8 to the graph's input


class ReaderGraph:
    """Threads can share it."""

    def __init__(self, folder: Path) -> None:
        self._session = small_session(folder / GRAPH)
        self.lexicon = Lexicon.load(folder / LEXICON)

    def run(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Each reply's log odds against silence, and the passages' weights [replies, passages]."""
        *values, rows = inputs
        values += [self.lexicon.vectors[rows] * WORD_SCALE, np.ones(len(inputs.matches), np.float32)]
        logits, weights = self._session.run(None, {name: one[None] for name, one in zip(INPUTS, values, strict=True)})
        return logits[0], weights[0]


@cache
def shipped_reader() -> ReaderGraph:
    return ReaderGraph(FOLDER)
