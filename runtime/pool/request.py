"""The arguments of `Pool.reply`, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..checks import check_count, check_range, describe
from ..errors import InputError
from ..text.messages import ASSISTANT, Turn
from .entries import digest, folded, read_ids, storable
from .placeholders import Filling
from .scope import read_where

STRATEGIES = ("combined", "keywords")
MAX_TOP_K = 1000
MAX_PREFIX = 10_000
CANNED_THRESHOLD = 0.5  # from here a reply is likelier right than wrong
MINED_THRESHOLD = 0.01  # an agent reads a suggestion first, so this only keeps out guesses on another subject


@dataclass(frozen=True)
class Request:
    turns: tuple[Turn, ...]
    top_k: int = 3
    min_probability: float | None = 0.0  # None is the pool's own threshold
    where: Mapping[str, Any] = field(default_factory=dict)
    exclude_ids: Sequence[str] = ()
    exclude_sent: bool = False
    strategy: str = "combined"
    prefix: str = ""  # folded
    filling: Filling = Filling()  # noqa: RUF009
    typed: str = ""  # the prefix as it was given
    mined_only: bool = False
    canned_only: bool = False  # for an answer that nobody reads before it is sent
    hides_messages: bool = False  # whether `matched` may only be the team's own question, and no customer's message

    def threshold(self, own: float) -> float:
        """`own` is the pool's, for this kind of reply."""
        if self.min_probability is not None:
            return self.min_probability
        if self.prefix:  # what the agent has typed has chosen among the replies already
            return 0
        return own

    @property
    def keywords_only(self) -> bool:
        return self.strategy == "keywords"

    @cached_property
    def excluded_digests(self) -> frozenset[str]:
        return sent_digests(self.turns) if self.exclude_sent else frozenset()

    @classmethod
    def read(
        cls,
        turns: tuple[Turn, ...],
        *,
        top_k: int = 3,
        min_probability: float | None = None,
        where: object = None,
        exclude_ids: object = (),
        exclude_sent: bool = False,
        strategy: str = "combined",
        prefix: object = None,
        values: object = None,
        allow_blanks: object = False,
    ) -> "Request":
        """Raises InputError, which names the option that is wrong."""
        check_count(top_k, "top_k")
        check_range(top_k, "top_k", 1, MAX_TOP_K)
        check_range(0 if min_probability is None else min_probability, "min_probability", 0, 1)
        check_strategy(strategy)
        wanted, filling = read_where(where), Filling.read(values, allow_blanks)
        if not isinstance(prefix, str | None):
            raise InputError(f"prefix must be a string, not {describe(prefix)}")
        if prefix and len(prefix) > MAX_PREFIX:
            raise InputError(f"prefix has {len(prefix):,} characters, over the limit of {MAX_PREFIX:,}; shorten it")
        excluded, typed = read_ids(exclude_ids, "exclude_ids"), storable(prefix or "")
        return cls(
            turns, top_k, min_probability, wanted, excluded, exclude_sent, strategy, read_prefix(typed), filling, typed
        )


def read_prefix(prefix: str) -> str:
    """As replies are compared with it. A space at its end counts: "I " does not begin "It"."""
    typed = folded(prefix)
    return f"{typed} " if typed and prefix[-1].isspace() else typed


def sent_digests(turns: Sequence[Turn]) -> frozenset[str]:
    return frozenset(digest(turn.text) for turn in turns if turn.speaker == ASSISTANT)


def check_strategy(strategy: str) -> None:
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be {' or '.join(STRATEGIES)}, not {describe(strategy)}")
