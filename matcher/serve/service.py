"""What the routes share."""

from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException

from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.pool import Pool
from matcher.runtime.results import Ranked


@dataclass(frozen=True)
class Service:
    matcher: Matcher
    pool: Pool | None
    max_candidates: int
    has_key: bool

    async def rank(self, messages: Any, candidates: Any, top_k: int | None) -> list[Ranked]:
        if isinstance(candidates, list) and len(candidates) > self.max_candidates:
            raise InputError(
                f"there are {len(candidates):,} candidates, over the limit of {self.max_candidates:,}; "
                "send fewer, or start the server with a higher --max-candidates"
            )
        return await self.matcher.arank(messages, candidates, top_k=top_k)

    def required_pool(self) -> Pool:
        if self.pool is None:
            raise HTTPException(404, "this server has no reply pool; start it with --pool")
        return self.pool
