"""The trained reader, which ships with the package. `matcher/models/reader.py` has its layers."""

from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime as ort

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
    """It runs on the CPU under every device: it is too small to be worth a transfer. Threads can share it."""

    def __init__(self, folder: Path) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level, options.enable_mem_pattern = 3, False
        self._session = ort.InferenceSession((folder / GRAPH).read_bytes(), options, ["CPUExecutionProvider"])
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
