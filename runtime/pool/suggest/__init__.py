"""The scorer of mined replies, by the model and the pool's history; their look-alikes; and completion."""

from .shortlist import retrieve
from .signals import score

__all__ = ["retrieve", "score"]
