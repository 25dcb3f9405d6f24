"""A model with its pool and its lists. A reload replaces them together, and a request sees only one set."""

from collections.abc import Mapping
from contextlib import suppress

from matcher.runtime.candidates import CandidateList, Candidates
from matcher.runtime.checks import describe
from matcher.runtime.errors import InputError, MatcherError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool import faq
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.serve.pool_check import PoolCheck


class Served:
    """Warms up the models and prepares the lists. Raises `InputError`, naming the list, if one is malformed."""

    def __init__(self, matcher: Matcher, pool: Pool | None, lists: Mapping[str, Candidates]) -> None:
        self.matcher, self.fingerprint, self.pool = matcher, matcher.fingerprint, pool
        self.pool_check = None if pool is None else PoolCheck(pool)
        self.users = 0  # requests that hold it
        for loaded in {matcher, matcher if pool is None else backend_of(pool).matcher}:
            engine_of(loaded).warm()
        if pool is not None:
            _warm(pool)
        self._lists = {name: self._prepare(name, candidates) for name, candidates in lists.items()}

    def named_list(self, name: str) -> CandidateList:
        if name not in self._lists:
            remedy = f"it has {', '.join(self._lists)}" if self._lists else "start it with --list NAME=FILE"
            raise InputError(f"this server has no list named by {describe(name)}; {remedy}")
        return self._lists[name]

    def close(self) -> None:
        if self.pool is not None:
            self.pool.close()
        self._lists = {}
        self.matcher.close()

    def _prepare(self, name: str, candidates: Candidates) -> CandidateList:
        try:
            return self.matcher.prepare(candidates)
        except InputError as error:
            raise InputError(f"the list {name!r}: {error}") from None


def _warm(pool: Pool) -> None:
    """Solve its FAQ. A pool with tenants refuses this, and solves each one's at its first request."""
    with suppress(MatcherError), backend_of(pool).viewing({}) as view:
        faq.solve_ahead(view)
