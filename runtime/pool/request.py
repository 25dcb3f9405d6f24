"""The arguments of `Pool.reply`, checked."""

from collections.abc import Sequence
from dataclasses import dataclass

from matcher.runtime.checks import check_count, check_range, describe
from matcher.runtime.errors import InputError
from matcher.runtime.pool.blanks import Filling
from matcher.runtime.pool.entries import read_ids, read_metadata, storable, tags_of
from matcher.runtime.pool.prefixes import read_prefix
from matcher.runtime.pool.tenants import Tags
from matcher.runtime.text.messages import Turn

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
        tags = tuple(tags_of(read_metadata({} if where is None else where, "where")))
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


def check_strategy(strategy: str) -> None:
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be {' or '.join(STRATEGIES)}, not {describe(strategy)}")
