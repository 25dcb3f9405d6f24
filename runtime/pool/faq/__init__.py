"""The scorer of canned replies, by their example questions. The pool calls `retrieve` and `score`, in `scorer.py`."""

from .scorer import Evidence, Matches, retrieve, score

__all__ = ["Evidence", "Matches", "retrieve", "score"]
