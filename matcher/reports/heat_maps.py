"""An explanation's matrices as tables of shaded cells."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matcher.reports.marking import group_by_character
from matcher.runtime.results import Explanation, TurnExplanation

_SHADES = 6  # as many as why.css has


class Label(NamedTuple):
    text: str
    upright: bool  # whether it reads best as a stack of characters above its column, as Chinese does


class Cell(NamedTuple):
    classes: str
    value: str


class HeatMap(NamedTuple):
    rows: list[str]
    columns: list[Label]
    cells: list[list[Cell]]  # empty if all would be zero
    peak: float  # the size of value that gets the strongest shade


def similarity_maps(explanation: Explanation, name: str) -> list[HeatMap]:
    """The matrix `name` of each turn. They share one scale, so that turns can be compared."""
    columns = group_by_character(explanation.text, explanation.tokens)
    labels = [_label(explanation.tokens[group[0]]) for group in columns]
    row_labels, matrices = [], []
    for turn in explanation.turns:
        rows = group_by_character(turn.text, turn.tokens)
        row_labels.append([turn.tokens[group[0]] for group in rows])
        matrices.append(_averaging(rows) @ turn.matrices[name] @ _averaging(columns).T)
    peak = max(float(np.abs(matrix).max(initial=1e-6)) for matrix in matrices)
    return [
        HeatMap(texts, labels, _cells(matrix, peak), peak) for texts, matrix in zip(row_labels, matrices, strict=True)
    ]


def gate_maps(turns: Sequence[TurnExplanation], first_number: int) -> dict[str, HeatMap]:
    """The turn GRU's gates by their titles, if the model has one. Rows are turns, and columns its units."""
    if turns[0].update_gate is None:
        return {}
    numbers = [str(first_number + place) for place in range(len(turns))]
    gates = {"Update gate": [turn.update_gate for turn in turns], "Reset gate": [turn.reset_gate for turn in turns]}
    return {title: HeatMap(numbers, [], _cells(np.array(values), 1), 1) for title, values in gates.items()}


def _averaging(groups: Sequence[Sequence[int]]) -> np.ndarray:
    """The matrix [groups, tokens] that takes each group's mean."""
    matrix = np.zeros((len(groups), sum(map(len, groups))))
    for row, group in enumerate(groups):
        matrix[row, group] = 1 / len(group)
    return matrix


def _label(token: str) -> Label:
    return Label(token, len(token) < 2 or unicodedata.east_asian_width(token[0]) in ("W", "F"))


def _cells(matrix: np.ndarray, peak: float) -> list[list[Cell]]:
    def cell(value: float) -> Cell:
        return Cell(f"heat{round(_SHADES * abs(value) / peak)}{' unlike' if value < 0 else ''}", f"{value:.2f}")

    return [list(map(cell, row)) for row in matrix.tolist()] if matrix.any() else []
