"""The replies that retrieval found for a conversation, with all that a signal may read of them."""

from dataclasses import dataclass, replace

import numpy as np

from matcher.runtime.pool.scope import StoredReply
from matcher.runtime.text.messages import Turn


@dataclass(frozen=True)
class Shortlist:
    """Each array has an entry for each of `replies`, which are in the order of retrieval."""

    turns: tuple[Turn, ...]
    replies: list[StoredReply]
    logits: np.ndarray  # the model's; estimated from the vector score where `ranked` is false
    ranked: np.ndarray
    log_shares: np.ndarray  # of all uses
    keyword_matches: np.ndarray  # from 0 to 1, with the last message
    question_cosines: np.ndarray  # of the last message with the nearest example question
    sent: frozenset[str]  # the digests of the assistant's turns
    unknown_last: float  # the share of the last message that the pool has never seen, by weight
    unknown_all: float  # the same, of the whole conversation
    has_uses: bool  # whether chats have used any reply of the pool
    # Unit vectors of what the replies and the turns mean. Both are None unless the model knows meanings.
    meanings: np.ndarray | None = None
    turn_meanings: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.replies)

    def as_stranger(self) -> "Shortlist":
        """The same replies, for a conversation with no word that the pool knows."""
        zeros = np.zeros(len(self))
        return replace(
            self, keyword_matches=zeros, question_cosines=zeros, sent=frozenset(), unknown_last=1, unknown_all=1
        )
