"""Why a reply scored as it did, as heat maps."""

from pathlib import Path

import numpy as np

from matcher.reports.pages import write_page
from matcher.runtime.results import Explanation

_MEANINGS = {"M1": "M₁ · words", "M2": "M₂ · words in context", "overlap": "Shared tokens, by weight"}


def write_explanation(explanation: Explanation, path: Path) -> None:
    # One scale for each kind of matrix, so that turns can be compared.
    peaks = {
        name: max(float(np.abs(turn.matrices[name]).max(initial=1e-6)) for turn in explanation.turns)
        for name in explanation.turns[0].matrices
    }
    write_page(path, "explanation.html", explanation=explanation, peaks=peaks, meanings=_MEANINGS, colour=_colour)


def _colour(value: float) -> str:
    """Blue for 1, clear for 0, orange for -1."""
    return f"rgba({'29,78,216' if value >= 0 else '217,119,6'},{min(abs(value), 1) ** 1.5:.2f})"
