"""Wrong replies that differ from the right one in a single name or number."""

import random
import re
from collections import deque
from collections.abc import Sequence

from matcher.runtime.text.messages import Turn

# A number, or a capitalised word inside a sentence.
_DETAIL = re.compile(r"\b\d+\b|(?<=[a-z,] )[A-Z][a-z]{2,}\b")


class DetailChanger:
    """It takes its other names from the replies that it has met."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = random.Random(seed)
        self._names: deque[str] = deque(maxlen=200)

    def change(self, turns: Sequence[Turn], reply: str) -> str | None:
        """The reply with one detail of the conversation got wrong, or None if it holds no such detail."""
        if not (details := _DETAIL.findall(reply)):
            return None
        said = " ".join(turn.text for turn in turns).lower()
        words = set(re.findall(r"\w+", said))
        if not (details := [detail for detail in details if detail.lower() in words]):
            return None
        detail = self._rng.choice(details)
        if detail.isdigit():
            place = self._rng.randrange(len(detail))
            other = detail[:place] + self._rng.choice("123456789") + detail[place + 1 :]
        else:
            self._names.append(detail)
            other = self._rng.choice(self._names)
        return None if other.lower() in words else re.sub(rf"\b{detail}\b", other, reply)
