"""What is known of a request's route before it is handled. It is read from the app, so no list has to follow it."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from starlette.routing import BaseRoute, Mount, Route


class Access(IntEnum):
    """What a route needs, and what a request's key allows."""

    PUBLIC, REPLY, EDIT = range(3)


class RouteInfo(NamedTuple):
    name: str  # the fixed start of the path, for logs and metrics: the rest may hold a user's text
    needs: Access


_UNKNOWN = RouteInfo("other", Access.EDIT)


class RouteTable:
    def __init__(self, routes: Sequence[tuple[BaseRoute, Access]]) -> None:
        self._patterns = [
            (route.path_regex, RouteInfo(route.path.partition("/{")[0], needs))
            for route, needs in routes
            if isinstance(route, Route | Mount)
        ]
        self._by_name = {info.name: self._match(info.name) for _, info in self._patterns}

    def find(self, path: str) -> RouteInfo:
        return self._by_name.get(path) or self._match(path)

    def _match(self, path: str) -> RouteInfo:
        return next((info for pattern, info in self._patterns if pattern.match(path)), _UNKNOWN)
