"""The trained reader, which ships with the package. `matcher/models/reader.py` has its layers."""

from functools import cache
from pathlib import Path

import numpy as np

from ...graphs.sessions import small_session
from .inputs import Inputs
from .lexicon import Lexicon

FOLDER = Path(__file__).with_name("reader")
GRAPH, LEXICON = "reader.onnx", "lexicon.npz"
OUTPUTS = ("logits", "weights")


class ReaderGraph:
    """Threads can share it."""

    def __init__(self, folder: Path) -> None:
        self._session = small_session((folder / GRAPH).read_bytes())
        self.lexicon = Lexicon.load(folder / LEXICON)

    def run(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """Each reply's log odds against silence, and the passages' weights [passages, replies]."""
        logits, weights = self._session.run(OUTPUTS, inputs._asdict())
        return logits, weights


@cache
def shipped_reader() -> ReaderGraph:
    return ReaderGraph(FOLDER)
