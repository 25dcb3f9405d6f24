"""Hard negatives: wrong replies that are made by a small change: to the right reply, or to a turn."""

import random
import re
from collections import deque
from collections.abc import Sequence

from matcher.runtime.text.messages import Turn

# A number, or a capitalised word inside a sentence.
_DETAIL = re.compile(r"\b\d+\b|(?<=[a-z,] )[A-Z][a-z]{2,}\b")
_END_MARKS = " .!?"


class HardNegatives:
    """A wrong name is drawn from the replies that it has seen before."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = random.Random(seed)
        self._names: deque[str] = deque(maxlen=200)

    def for_reply(self, turns: Sequence[Turn], reply: str) -> str | None:
        """The reply with a wrong detail or, failing that, a near copy of a turn."""
        return self.wrong_detail(turns, reply) or self.near_copy(turns, reply)

    def wrong_detail(self, turns: Sequence[Turn], reply: str) -> str | None:
        """The reply with one name or number of the conversation changed, or None if it has none."""
        details = _DETAIL.findall(reply)
        if not details:
            return None
        said = " ".join(turn.text for turn in turns).lower()
        words = set(re.findall(r"\w+", said))
        details = [detail for detail in details if detail.lower() in words]
        if not details:
            return None
        detail = self._rng.choice(details)
        if detail.isdigit():
            place = self._rng.randrange(len(detail))
            other = detail[:place] + self._rng.choice("123456789") + detail[place + 1 :]
        else:
            self._names.append(detail)
            other = self._rng.choice(self._names)
        return None if other.lower() in words else re.sub(rf"\b{detail}\b", other, reply)

    def near_copy(self, turns: Sequence[Turn], reply: str) -> str | None:
        """A turn, most often a late one, with other punctuation at its end. None if the reply really repeats it."""
        turn = turns[max(-len(turns), -1 - int(self._rng.expovariate(0.6)))].text
        bare = turn.rstrip(_END_MARKS)
        if bare.casefold() == reply.rstrip(_END_MARKS).casefold():
            return None
        return bare + self._rng.choice([end for end in ("", ".", "!", "?") if bare + end != turn])
