"""A chat as other people would type it, and as a pool or a request would hold a part of it."""

import random
import re
import string
from collections.abc import Callable
from itertools import pairwise

from matcher.runtime.masking.tagger import TAGS
from matcher.runtime.text.messages import ASSISTANT, USER
from matcher.training.tagger.marked import MarkedChat, Message, Part

_PUNCTUATION = re.compile(r"[,.!?:;](?=\s|$)")
_ANY_MARK = re.compile(r"[^\w\s]")
_LETTER_BY_DIGIT = re.compile(r"(?<=[A-Za-z])(?=\d)|(?<=\d)(?=[A-Za-z])")
_LONG_WORD = re.compile(r"\b[a-z]{4,}\b")


def vary(chat: MarkedChat, rng: random.Random) -> MarkedChat:
    chat = _part_of(chat, rng) or chat
    for speaker in (USER, ASSISTANT):
        change = _typing(rng)
        if change:
            chat = [_changed(message, change) if message.speaker == speaker else message for message in chat]
    if rng.random() < 0.03:  # a language of which the tagger knows no word
        letters, shuffled = string.ascii_lowercase, "".join(rng.sample(string.ascii_lowercase, 26))
        cipher = str.maketrans(letters + letters.upper(), shuffled + shuffled.upper())
        chat = [_changed(message, lambda text: text.translate(cipher)) for message in chat]
    if rng.random() < 0.04:  # masked before
        chat = [Message(speaker, [_as_masked(part, rng) for part in parts]) for speaker, parts in chat]
    return chat


def _part_of(chat: MarkedChat, rng: random.Random) -> MarkedChat:
    draw, start = rng.random(), rng.randrange(len(chat))
    if draw < 0.07:
        return [message for message in chat if message.speaker == USER]
    if draw < 0.17:
        return chat[start : start + rng.randint(1, 6)]
    if draw < 0.25:  # what a pool keeps: some replies, each after the message that it answered
        pairs = [pair for pair in pairwise(chat) if pair[1].speaker == ASSISTANT and rng.random() < 0.8]
        return [message for pair in rng.sample(pairs, len(pairs)) for message in pair]
    return chat


def _typing(rng: random.Random) -> Callable[[str], str] | None:
    def without_marks(text: str) -> str:
        return _PUNCTUATION.sub("", text)

    def transcribed(text: str) -> str:
        """As speech is written down, and as some help desks store text: "KX-44b" is "kx 44 b"."""
        return _LETTER_BY_DIGIT.sub(" ", _ANY_MARK.sub("", text)).lower()

    def typo(word: re.Match[str]) -> str:
        if rng.random() > 0.1:
            return word[0]
        place = rng.randrange(1, len(word[0]) - 1)
        one, other = word[0][place], word[0][place + 1]
        typed = rng.choice([other + one, other, one + one + other, rng.choice(string.ascii_lowercase) + other])
        return word[0][:place] + typed + word[0][place + 2 :]

    def stressed(word: re.Match[str]) -> str:
        return rng.choices([word[0], word[0].title(), word[0].upper()], [86, 10, 4])[0]

    ways: list[tuple[Callable[[str], str] | None, int]] = [
        (None, 50),
        (lambda text: _LONG_WORD.sub(stressed, text), 10),
        (str.lower, 10),
        (lambda text: without_marks(text).lower(), 10),
        (without_marks, 8),
        (transcribed, 14),
        (str.upper, 3),
        (lambda text: without_marks(text).upper(), 2),
        (lambda text: _LONG_WORD.sub(typo, text), 10),
    ]
    return rng.choices([way for way, _ in ways], [weight for _, weight in ways])[0]


def _changed(message: Message, change: Callable[[str], str]) -> Message:
    return Message(message.speaker, [Part(change(part.text), part.kind) for part in message.parts])


def _as_masked(part: Part, rng: random.Random) -> Part:
    return Part(f"{{{part.kind}}}") if part.kind in TAGS[1:] and rng.random() < 0.7 else part
