"""The arguments of `Pool.reply`, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..checks import check_count, check_range, describe
from ..errors import InputError
from ..text.messages import ASSISTANT, Turn
from .entries import Tags, digest, folded, read_ids, read_metadata, storable, tags_of
from .placeholders import Filling

STRATEGIES = ("combined", "keywords")
MAX_TOP_K = 1000
MAX_PREFIX = 10_000
_MOST_FILTER_KEYS = 32


@dataclass(frozen=True)
class Request:
    turns: tuple[Turn, ...]
    top_k: int = 3
    min_probability: float = 0.0
    tags: Tags = ()
    exclude_ids: Sequence[str] = ()
    exclude_sent: bool = False
    strategy: str = "combined"
    prefix: str = ""  # folded
    filling: Filling = Filling()  # noqa: RUF009
    typed: str = ""  # the prefix as it was given
    mined_only: bool = False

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
        top_k: int,
        min_probability: float,
        where: object,
        exclude_ids: object,
        exclude_sent: bool,
        strategy: str,
        prefix: object,
        filling: Filling,
    ) -> "Request":
        """Raises InputError, which names the option that is wrong."""
        check_count(top_k, "top_k")
        check_range(top_k, "top_k", 1, MAX_TOP_K)
        check_range(min_probability, "min_probability", 0, 1)
        check_strategy(strategy)
        tags = tags_of(read_metadata({} if where is None else where, "where"))
        if len(tags) > _MOST_FILTER_KEYS:
            raise InputError(f"where has {len(tags):,} keys, over the limit of {_MOST_FILTER_KEYS}")
        if not isinstance(prefix, str | None):
            raise InputError(f"prefix must be a string, not {describe(prefix)}")
        if prefix and len(prefix) > MAX_PREFIX:
            raise InputError(f"prefix has {len(prefix):,} characters, over the limit of {MAX_PREFIX:,}; shorten it")
        excluded, typed = read_ids(exclude_ids, "exclude_ids"), storable(prefix or "")
        return cls(
            turns, top_k, min_probability, tags, excluded, exclude_sent, strategy, read_prefix(typed), filling, typed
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
