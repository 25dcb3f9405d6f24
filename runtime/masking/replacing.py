"""Putting placeholders in place of a chat's details."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from ..text.messages import Turn
from .tokens import BREAK, joined


class MaskedTurn(NamedTuple):
    speaker: int
    text: str
    blanks: tuple[str, ...] = ()  # the placeholders that masking put into the text


class Mention(NamedTuple):
    """A place where a detail stands. Places count in the chat's joined text."""

    start: int
    end: int
    kind: str
    key: str


def replaced(turns: Sequence[Turn], mentions: list[Mention]) -> Iterator[MaskedTurn]:
    """A second detail of one kind in a message is `{name_2}`, so that the first one's value does not fill it."""
    waiting, offset = _merged(mentions, joined(turns))[::-1], len(BREAK)
    for speaker, text in turns:
        parts, done = [], 0
        blanks: dict[str, None] = {}
        by_key: dict[tuple[str, str], str] = {}
        unused: dict[str, Iterator[str]] = {}
        while waiting and waiting[-1][0].start < offset + len(text):
            (start, end, kind, _), keys = waiting.pop()
            blank = next((by_key[kind, key] for key in keys if (kind, key) in by_key), None)
            if blank is None:
                blank = next(unused.setdefault(kind, _unused_names(kind, text)))
            by_key |= {(kind, key): blank for key in keys}
            blanks[blank] = None
            # A brace of the text's own beside it would keep the placeholder from being filled.
            parts += [text[done : start - offset].rstrip("{"), f"{{{blank}}}"]
            done = end - offset
            while text[done : done + 1] == "}":
                done += 1
        yield MaskedTurn(speaker, "".join([*parts, text[done:]]), tuple(blanks))
        offset += len(text) + len(BREAK)


def _unused_names(kind: str, text: str) -> Iterator[str]:
    """A text that was masked before has some already."""
    for number in count(1):
        name = kind if number == 1 else f"{kind}_{number}"
        if f"{{{name}}}" not in text:
            yield name


def _merged(mentions: list[Mention], text: str) -> list[tuple[Mention, list[str]]]:
    """From left to right, with the keys of each. Those that overlap are one, and so are the words of one name."""
    merged: list[tuple[Mention, list[str]]] = []
    for mention in sorted(mentions, key=lambda one: (one.start, -one.end)):
        last, keys = merged[-1] if merged else (Mention(0, 0, "", ""), [])
        if mention.start < last.end or (mention.kind == last.kind and text[last.end : mention.start] in ("", " ")):
            keys.append(mention.key)
            merged[-1] = last._replace(end=max(last.end, mention.end)), keys
        else:
            merged.append((mention, [mention.key]))
    return merged
