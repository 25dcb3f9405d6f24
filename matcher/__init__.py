"""Pick the best reply to a multi-turn conversation."""

from pathlib import Path

# In a clone, `runtime` and `export` here are links to the top folders. A checkout without links finds them this way.
if not Path(__file__).with_name("runtime").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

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
