"""Sentences and questions, known by their punctuation."""

import re

_QUESTION_MARKS = "?\uff1f\u061f"
SENTENCE_END = re.compile(rf"(?<=[.!{_QUESTION_MARKS}])\s+|\n|(?<=[\u3002\uff01\uff1f])(?=.)")


def is_question(text: str) -> bool:
    return text.rstrip().endswith(tuple(_QUESTION_MARKS))
