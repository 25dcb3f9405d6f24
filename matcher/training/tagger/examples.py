"""Batches of tagged tokens, drawn anew for each epoch."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from matcher.runtime.masking.tagger import TAGS, Inputs, inputs_of, with_evidence
from matcher.runtime.masking.tokens import BREAK, Tokens, Vocabulary, joined, split
from matcher.training.tagger.marked import ANY_DETAIL, UNSURE, MarkedChat, Part
from matcher.training.tagger.planting import plant
from matcher.training.tagger.swapping import Supply, Swapper
from matcher.training.tagger.variations import vary

IGNORED = -100
_ROW, _ROWS_IN_BATCH = 256, 12  # tokens of several chats share a row
_OPEN_ROWS = 8
_TAG_OF = {tag: number for number, tag in enumerate(TAGS)} | {UNSURE: IGNORED, ANY_DETAIL: len(TAGS)}
_UNKNOWN_SHARE = 0.06  # of the rarer words, which are read as if the vocabulary lacked them
_RARER_FROM = 2000


class Material(NamedTuple):
    written: list[MarkedChat]
    real: list[MarkedChat]  # that people have marked
    public: list[MarkedChat]
    supply: Supply
    vocabulary: Vocabulary


class Example(NamedTuple):
    inputs: Inputs
    tags: np.ndarray


def draw_epoch(material: Material, rng: random.Random) -> list[Example]:
    """Each written chat once, and a sample of the others, all with new details."""
    short = [chat for chat in material.written if len(chat) <= 3]
    real = rng.sample(material.real, len(material.real) // 2)
    public = rng.sample(material.public, min(len(material.public), len(material.written) // 2))
    chats = [Swapper(material.supply, rng).chat(chat) for chat in material.written + real + public]
    chats = [vary(plant(chat, short, material.supply, rng), rng) for chat in rng.sample(chats, len(chats))]
    rows = list(_packed(_example(chat, material.vocabulary, rng) for chat in chats))
    rng.shuffle(rows)
    return [_batch(rows[start : start + _ROWS_IN_BATCH]) for start in range(0, len(rows), _ROWS_IN_BATCH)]


def _example(chat: MarkedChat, vocabulary: Vocabulary, rng: random.Random) -> Example:
    tokens = _tokens(chat, vocabulary, rng)
    parts = [part for message in chat for part in (Part(BREAK), *message.parts)] + [Part(BREAK)]
    ends = np.cumsum([len(part.text) for part in parts])
    tags = np.array([_TAG_OF.get(part.kind, 0) for part in parts])[ends.searchsorted(tokens.starts, side="right")]
    start = rng.randint(0, max(0, len(tags) - _ROW))
    window = slice(start, start + _ROW)
    return Example(inputs_of(tokens, *with_evidence(tokens), window), tags[window])


def _tokens(chat: MarkedChat, vocabulary: Vocabulary, rng: random.Random) -> Tokens:
    turns = [message.turn for message in chat]
    text = joined(turns)
    pieces = split(text)
    tokens = list(map(vocabulary.token, pieces))
    rarer = dict.fromkeys(token.word for token in tokens if vocabulary.rows.get(token.word, 0) >= _RARER_FROM)
    hidden = {word for word in rarer if rng.random() < _UNKNOWN_SHARE}
    for place, token in enumerate(tokens if hidden else ()):
        if token.word in hidden:
            tokens[place] = vocabulary.read(pieces[place], as_unknown=True)
    return Tokens.of(turns, text, tokens)


def _packed(examples: Iterable[Example]) -> Iterator[list[Example]]:
    rows: list[list[Example]] = []
    for example in examples:
        row = next((row for row in rows if sum(len(one.tags) for one in (*row, example)) <= _ROW), None)
        if row is None:
            rows.append([example])
        else:
            row.append(example)
        if len(rows) > _OPEN_ROWS:
            yield rows.pop(0)
    yield from rows


def _batch(rows: Sequence[Sequence[Example]]) -> Example:
    """The chats of a row get their own numbers for their words and messages."""
    shape, most_messages = (len(rows), _ROW), max(sum(len(one.inputs.neighbours) for one in row) for row in rows)
    features = np.zeros((*shape, rows[0][0].inputs.features.shape[1]), np.int32)
    words, messages = np.full(shape, -1, np.int32), np.full(shape, -1, np.int32)
    batch = Inputs(np.zeros(shape, np.int32), features, words, messages, np.full((len(rows), most_messages, 3), -1))
    tags = np.full(shape, IGNORED)
    for number, row in enumerate(rows):
        token = message = 0
        for inputs, own_tags in row:
            place = number, slice(token, token + len(own_tags))
            batch.rows[place], batch.features[place], tags[place] = inputs.rows, inputs.features, own_tags
            batch.words[place] = inputs.words + words[number].max() + 1
            batch.messages[place] = inputs.messages + message
            neighbours = np.where(inputs.neighbours < 0, -1, inputs.neighbours + message)
            batch.neighbours[number, message : message + len(neighbours)] = neighbours
            token, message = token + len(own_tags), message + len(neighbours)
    return Example(batch._replace(neighbours=batch.neighbours.astype(np.int32)), tags)
