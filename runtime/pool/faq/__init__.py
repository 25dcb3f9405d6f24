"""The scorer of canned replies, by their example questions.

retrieve   in shortlist.py: passages.py cuts the conversation up, and matching.py matches each passage with every reply
score      in scorer.py: inputs.py gathers the likeliest, and the reader in network.py compares their words and decides
"""

from .loading import match_ahead, solve_ahead
from .scorer import Evidence, score
from .shortlist import Matches, retrieve

__all__ = ["Evidence", "Matches", "match_ahead", "retrieve", "score", "solve_ahead"]
