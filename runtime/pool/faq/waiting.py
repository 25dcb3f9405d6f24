"""Which of a conversation's messages still wait for an answer."""

from collections.abc import Sequence
from itertools import filterfalse
from typing import NamedTuple

from ...text.markup import written_text
from ...text.messages import USER, Turn
from ...text.sentences import SENTENCE_END, is_question
from ...text.tfidf import clip

_MOST_MESSAGES = 4
_MOST_TURNS = 8
_LONGEST_PREFACE = 70  # characters beside a question back, as in "I am sorry to hear that."


class Waiting(NamedTuple):
    """The user's messages since the last answer, oldest first."""

    latest: list[str]  # since the assistant last spoke
    earlier: list[str]  # before that, if the assistant has only asked back since
    asked_back: str = ""  # the questions in the assistant's last message, if there are earlier messages
    said_back: str = ""  # the rest of that message


def waiting_messages(turns: Sequence[Turn]) -> Waiting:
    """If the assistant spoke last, its own message stands in for the user's."""
    if turns[-1].speaker != USER:
        return Waiting([clip(turns[-1].text)], [])
    latest: list[str] = []
    earlier: list[str] = []
    asked_back = said_back = ""
    for speaker, text in reversed(turns[-_MOST_TURNS:]):
        if speaker == USER:
            (earlier if asked_back else latest).insert(0, written_text(text))
            if len(latest) + len(earlier) == _MOST_MESSAGES:
                break
            continue
        questions, rest = _questions_and_rest(clip(text))
        if not questions or len(rest) > max(_LONGEST_PREFACE, 2 * len(questions)):  # it was an answer
            break
        if not asked_back:
            asked_back, said_back = questions, rest
    return Waiting(latest, earlier, asked_back, said_back) if earlier else Waiting(latest, [])


def _questions_and_rest(message: str) -> tuple[str, str]:
    sentences = SENTENCE_END.split(message)
    return " ".join(filter(is_question, sentences)), " ".join(filterfalse(is_question, sentences))
