"""Which of a conversation's messages still wait for an answer."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from matcher.runtime.text.markup import written_text
from matcher.runtime.text.messages import USER, Turn
from matcher.runtime.text.tfidf import clip

_MOST_MESSAGES = 4
_MOST_TURNS = 8
_QUESTION_MARKS = "?\uff1f\u061f"
_SENTENCE_END = re.compile(rf"(?<=[.!{_QUESTION_MARKS}])\s+|(?<=[\u3002\uff01\uff1f])(?=.)")


class Waiting(NamedTuple):
    """The user's messages since the last answer, oldest first."""

    latest: list[str]  # since the assistant last spoke
    earlier: list[str]  # before that, if the assistant has only asked back since
    asked_back: str  # the assistant's last question, if there are earlier messages


def waiting_messages(turns: Sequence[Turn]) -> Waiting:
    """If the assistant spoke last, its own message stands in for the user's."""
    if turns[-1].speaker != USER:
        return Waiting([clip(turns[-1].text)], [], "")
    latest: list[str] = []
    earlier: list[str] = []
    asked_back = ""
    for speaker, text in reversed(turns[-_MOST_TURNS:]):
        if speaker == USER:
            (earlier if asked_back else latest).insert(0, written_text(text))
            if len(latest) + len(earlier) == _MOST_MESSAGES:
                break
        elif question := _question_back(clip(text)):
            asked_back = asked_back or question
        else:
            break
    return Waiting(latest, earlier, asked_back if earlier else "")


def asked(turns: Sequence[Turn]) -> str:
    """The user's messages since the assistant last spoke, as one text. Feedback is remembered under it."""
    return clip(" ".join(waiting_messages(turns).latest))


def as_read(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """The turns as a pool reads them: clipped, and the user's without quoted mail and markup."""
    return tuple(Turn(speaker, written_text(text) if speaker == USER else clip(text)) for speaker, text in turns)


def is_question(text: str) -> bool:
    return text.rstrip().endswith(tuple(_QUESTION_MARKS))


def _question_back(message: str) -> str:
    """The questions in an assistant's message, unless most of it is an answer."""
    questions = " ".join(filter(is_question, _SENTENCE_END.split(message)))
    return questions if 3 * len(questions) >= len(message) else ""
