"""The parts of a conversation that are matched: its last messages, some of their sentences, and the user's joined."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ...text.messages import USER, Turn
from ...text.sentences import SENTENCE_END, is_question
from ...text.tfidf import clip
from .matching import Faq, Match
from .regression import BAG, COSINE

MOST_TURNS = 12
_MOST_PASSAGES = 20
_JOINED = 3  # of the user's last messages are also matched as one text, since a request may be spread over them
_LONG_WORDS = 20  # a message with more, or with a line break, is also matched by its sentences
_MOST_SENTENCES, _KEPT_SENTENCES = 24, 3


class Passage(NamedTuple):
    turn: int  # its message's place in the conversation
    speaker: int
    text: str
    kind: Literal["message", "sentence", "joined"]
    match: Match


def read_passages(faq: Faq, turns: Sequence[Turn]) -> list[Passage]:
    """In the conversation's order. A signature or a footer blurs a message's vector, but not its sentences'."""
    sentences = [_sentences(turn) for turn in turns]
    texts = [text for turn, own in zip(turns, sentences, strict=True) for text in (turn.text, *own)]
    by_user = [turn.text for turn in turns if turn.speaker == USER][-_JOINED:]
    joined = [clip(" ".join(by_user))] if len(by_user) > 1 else []
    matches = dict(zip(texts + joined, faq.match(texts + joined), strict=True))
    passages = []
    for place, (turn, own) in enumerate(zip(turns, sentences, strict=True)):
        if place == len(turns) - 1:
            passages += [Passage(place, USER, text, "joined", matches[text]) for text in joined]
        passages.append(Passage(place, turn.speaker, turn.text, "message", matches[turn.text]))
        if len(own) > _KEPT_SENTENCES:
            best = sorted(own, key=lambda text: -matches[text].scores[[COSINE, BAG]].sum(axis=0).max())
            own = [text for text in own if text in best[:_KEPT_SENTENCES]]
        passages += [Passage(place, turn.speaker, text, "sentence", matches[text]) for text in own]
    return passages[-_MOST_PASSAGES:]


def _sentences(turn: Turn) -> list[str]:
    """Of the assistant's, only a question at the end matters by itself."""
    if "\n" not in turn.text and turn.text.count(" ") < _LONG_WORDS:
        return []
    sentences = list(dict.fromkeys(filter(None, map(str.strip, SENTENCE_END.split(turn.text)))))
    if len(sentences) < 2:
        return []
    if turn.speaker != USER:
        return sentences[-1:] if is_question(sentences[-1]) else []
    return sentences[:_MOST_SENTENCES]
