"""The scorer of canned replies, by their example questions. The pool calls only `retrieve` and `score`."""

from .question import Question
from .ridge import Matches
from .scorer import retrieve, score

__all__ = ["Matches", "Question", "retrieve", "score"]
