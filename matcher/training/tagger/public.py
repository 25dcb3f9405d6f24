"""Ordinary chats as examples of what to keep. A model of named entities marks the people in them."""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from matcher.data.sources import Source
from matcher.runtime.text.messages import ASSISTANT, USER, Turn
from matcher.training.reader.sources import read_written
from matcher.training.tagger.marked import UNSURE, MarkedChat, Message, Part

Spans = Sequence[tuple[int, int]]  # where each name in a text starts and ends

_CHARACTERS = 300_000  # of each corpus
_LONGEST_MESSAGE, _MOST_TURNS = 400, 16
_WORD = re.compile(r"(\w+)")
# Nobody has said whose these are: a long number that is no price, a mix of letters and digits, an address, a link.
_MAY_BE_A_DETAIL = re.compile(r"(?<![$£€\d,.])\d[\d -]{2,}\d|\b(?=\w*\d)(?=\w*[^\W\d])\w{5,}|\S+@\S+|\S+\.\w+/\S*")
_OFTEN_A_NAME = 0.2  # of a word's uses


def sample_corpus(path: Path, rng: random.Random) -> list[list[Turn]]:
    chats = Source(path).chats()
    rng.shuffle(chats)
    sample, characters = [], 0
    while chats and characters < _CHARACTERS:
        sample.append([turn for turn in chats.pop().turns[:_MOST_TURNS] if len(turn.text) <= _LONGEST_MESSAGE])
        characters += sum(len(turn.text) for turn in sample[-1])
    return [turns for turns in sample if turns]


def faq_chats(path: Path, rng: random.Random) -> list[list[Turn]]:
    """One of the reader's FAQs, for its trade words."""
    topics = read_written(path).topics
    return [[Turn(USER, rng.choice(topic.questions)), Turn(ASSISTANT, topic.text)] for topic in topics]


def mark_people(
    chats: Sequence[Sequence[Turn]], find_people: Callable[[list[str]], Iterable[Spans]]
) -> list[MarkedChat]:
    texts = sorted({turn.text for turns in chats for turn in turns}, key=lambda text: (len(text), text))
    spans = dict(zip(texts, find_people(texts), strict=True))
    uses = Counter(word for text in texts for word in _WORD.findall(text.lower()))
    people = (text[start:end] for text, found in spans.items() for start, end in found)
    as_name = Counter(word for name in people for word in _WORD.findall(name.lower()))
    # The model misses names in lower case, and those that stand alone.
    names = {word for word, count in as_name.items() if count >= _OFTEN_A_NAME * uses[word]}
    return [[_marked(turn, spans[turn.text], names, uses) for turn in turns] for turns in chats]


def _marked(turn: Turn, people: Spans, names: set[str], uses: Counter[str]) -> Message:
    text, kinds = turn.text, [""] * len(turn.text)
    is_short = len(text.split()) <= 3
    for word in _WORD.finditer(text):
        if word[0].lower() in names or (is_short and word[0].isascii() and uses[word[0].lower()] <= 3):
            kinds[word.start() : word.end()] = [UNSURE] * len(word[0])
    for found in _MAY_BE_A_DETAIL.finditer(text):
        kinds[found.start() : found.end()] = [UNSURE] * len(found[0])
    for start, end in people:
        kinds[start:end] = ["name"] * (end - start)
    cuts = [place for place in range(len(text)) if not place or kinds[place] != kinds[place - 1]]
    ends = [*cuts[1:], len(text)]
    return Message(turn.speaker, [Part(text[start:end], kinds[start]) for start, end in zip(cuts, ends, strict=True)])
