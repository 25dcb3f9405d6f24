"""A text, split into what the model read, what it found in the other text too, and what it skipped."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

Kind = Literal["plain", "shared", "cut"]
Span = tuple[int, int]

_NEXT_VISIBLE = re.compile(r"\S|\Z")
_SLACK = 4  # characters that a tokenizer may drop before a token, such as zero-width ones
_LONGEST_CUT_SHOWN = 400


class Segment(NamedTuple):
    text: str
    kind: Kind


def mark(text: str, tokens: Sequence[str], shared: Iterable[bool], is_cut: bool) -> list[Segment]:
    """`text` in segments. `tokens` are the parts of it that the model read, and `shared` has a flag for each."""
    head, tail = _place_halves(text, tokens)
    kinds: list[Kind] = ["plain"] * len(text)
    for (start, end), is_shared in zip(head + tail, shared, strict=True):
        if is_shared and any(map(str.isalnum, text[start:end])):
            kinds[start:end] = ["shared"] * (end - start)
    if is_cut and head:
        start, end = head[-1][1], tail[0][0]
        kinds[start:end] = ["cut"] * (end - start)

    segments = []
    for kind, run in groupby(zip(text, kinds, strict=True), key=lambda pair: pair[1]):
        joined = "".join(character for character, _ in run)
        segments.append(Segment(_shortened(joined) if kind == "cut" else joined, kind))
    return segments


def group_by_character(text: str, tokens: Sequence[str]) -> list[list[int]]:
    """The tokens' indexes, with those together that are bytes of one character. Any other token stands alone."""
    head, tail = _place_halves(text, tokens)
    spans, groups = head + tail, []
    for _, run in groupby(range(len(tokens)), key=tokens.__getitem__):
        indexes = list(run)
        places = {spans[index] for index in indexes if spans[index][0] < spans[index][1]}
        groups += [group.tolist() for group in np.array_split(indexes, len(places) or 1)]
    return groups


def _place_halves(text: str, tokens: Sequence[str]) -> tuple[list[Span], list[Span]]:
    """A cut text keeps half of its tokens from the start and half from the end, so each is placed from its own side."""
    half = len(tokens) // 2
    backwards = _place(text[::-1], [token[::-1] for token in reversed(tokens[half:])])
    return _place(text, tokens[:half]), [(len(text) - end, len(text) - start) for start, end in reversed(backwards)]


def _place(text: str, tokens: Sequence[str]) -> list[Span]:
    """Each token's start and end. Several tokens can stand for one character; all but the first get an empty span."""
    spans, position, previous = [], 0, None
    for token in tokens:
        visible = next(_NEXT_VISIBLE.finditer(text, position)).start()
        start = text.find(token, visible, visible + len(token) + (0 if token == previous else _SLACK))
        spans.append((position, position) if start < 0 else (start, start + len(token)))
        position, previous = spans[-1][1], token
    return spans


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_CUT_SHOWN:
        return text
    side = _LONGEST_CUT_SHOWN // 4
    return f"{text[:side]} [{len(text) - 2 * side:,} more characters] {text[-side:]}"
