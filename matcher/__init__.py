"""Pick the best reply to a multi-turn conversation."""

from matcher.runtime.errors import DeviceError, InputError, MatcherError, ModelError, OverloadedError, PoolError
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.pool import Pool
from matcher.runtime.results import Explanation, PoolEntry, Ranked, Reply, TurnExplanation

__all__ = [
    "DeviceError",
    "Explanation",
    "InputError",
    "Matcher",
    "MatcherError",
    "ModelError",
    "OverloadedError",
    "Pool",
    "PoolEntry",
    "PoolError",
    "Ranked",
    "Reply",
    "TurnExplanation",
]
