"""A message that is too long for the model, as passages that each fit."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .tokens import TextTokenizer

MOST_PASSAGES = 32
_MOST_SENTENCES = 8 * MOST_PASSAGES
# No more of a text is looked at than the passages could hold, if every token were this long.
_CHARACTERS_PER_TOKEN = 8
# A shorter first or last sentence is usually a salutation. Read alone, it would be answered with a greeting.
_FEWEST_TOKENS_AT_ENDS = 5
_SENTENCE = re.compile(r".+?(?:[.!?…।؟][\"'”’)]?(?=\s)|[。！？]+|\n|$)", re.DOTALL)


class Passages(NamedTuple):
    texts: list[str]
    is_whole: bool


def split_passages(text: str, tokenizer: TextTokenizer) -> Passages:
    """The text's sentences, each once.

    A sentence that does not fit is halved until it does. Where there are too many, neighbours are joined. If that is
    not enough, the middle of the text is left out.
    """
    reach = MOST_PASSAGES * tokenizer.max_tokens * _CHARACTERS_PER_TOKEN // 2
    sentences = _SENTENCE.findall(text if len(text) <= 2 * reach else f"{text[:reach]}\n{text[-reach:]}")
    distinct = [sentence for sentence in dict.fromkeys(map(str.strip, sentences)) if sentence]
    is_whole = len(text) <= 2 * reach and len(distinct) <= _MOST_SENTENCES
    distinct = _ends(distinct, _MOST_SENTENCES)
    parts = [part for sentence in _with_ends_joined(distinct, tokenizer) for part in _halved(sentence, tokenizer)]
    if len(parts) > MOST_PASSAGES:
        parts = _join_neighbours(parts, tokenizer)
    return Passages(_ends(parts, MOST_PASSAGES) or [""], is_whole and len(parts) <= MOST_PASSAGES)


def _ends(parts: list[str], most: int) -> list[str]:
    return parts if len(parts) <= most else parts[: most // 2] + parts[-most // 2 :]


def _with_ends_joined(sentences: list[str], tokenizer: TextTokenizer) -> list[str]:
    def is_short(sentence: str) -> bool:
        return len(tokenizer.ids(sentence)[0]) < min(_FEWEST_TOKENS_AT_ENDS, tokenizer.max_tokens)

    while len(sentences) > 1 and is_short(sentences[0]):
        sentences[:2] = [" ".join(sentences[:2])]
    while len(sentences) > 1 and is_short(sentences[-1]):
        sentences[-2:] = [" ".join(sentences[-2:])]
    return sentences


def _halved(text: str, tokenizer: TextTokenizer) -> Iterator[str]:
    if len(text) < 2 or not tokenizer.is_cut(text):
        yield text
        return
    middle = len(text) // 2
    space = text.rfind(" ", middle // 2 + 1, middle + 1)
    cut = space if space > 0 else middle
    yield from _halved(text[:cut], tokenizer)
    yield from _halved(text[cut:].lstrip(), tokenizer)


def _join_neighbours(parts: list[str], tokenizer: TextTokenizer) -> list[str]:
    """Neighbours joined into passages that are as short as their number allows, or else as long as fits."""
    sizes = [len(tokenizer.ids(part)[0]) for part in parts]
    for most in range(min(sum(sizes) // MOST_PASSAGES, tokenizer.max_tokens), tokenizer.max_tokens + 1):
        starts, size = [0], sizes[0]
        for position in range(1, len(parts)):
            size += sizes[position]
            if size > most:
                starts.append(position)
                size = sizes[position]
        if len(starts) <= MOST_PASSAGES:
            break
    return [" ".join(parts[start:end]) for start, end in zip(starts, [*starts[1:], len(parts)], strict=True)]
