"""Who may call what: the two keys and, on a server without any, the addresses that count as this machine's own."""

import hmac
import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import Response
from starlette.types import Scope

from matcher.runtime.errors import InputError
from matcher.serve.responses import problem
from matcher.serve.route_table import Access

MAY_READ_MESSAGES = "matcher.may_read_messages"  # in a request's scope
_REMEDY = "set MATCHER_API_KEY, or let anyone use it with --no-key (no_key=True)"


@dataclass(frozen=True)
class Keys:
    api_key: str | None = None
    reply_key: str | None = None
    no_key: bool = False

    def __post_init__(self) -> None:
        given = [key.strip() for key in (self.api_key, self.reply_key) if key is not None]
        for name, key in (("API", self.api_key), ("reply", self.reply_key)):
            if key is not None and not key.strip():
                raise InputError(f"the {name} key is empty; set a real one, or none at all")
        if len(set(given)) < len(given):
            raise InputError("the reply key is the API key, so it could edit; choose another")

    @property
    def are_set(self) -> bool:
        return self.api_key is not None or self.reply_key is not None

    def check_address(self, address: str) -> None:
        """Raises `InputError` if a server may not listen there."""
        if not (self.are_set or self.no_key or _is_loopback(address)):
            raise InputError(f"a server without a key listens only on loopback, and not on {address}; {_REMEDY}")

    def refusal(self, scope: Scope, headers: Mapping[bytes, bytes], needs: Access) -> Response | None:
        """None if the request may go on. Notes in the scope whether it may be shown customers' messages."""
        allowed = self._allowed(headers.get(b"authorization", b""))
        scope[MAY_READ_MESSAGES] = allowed == Access.EDIT
        if not self.are_set:  # the routes that edit then refuse by themselves
            if self.no_key or _is_local(scope, headers):
                return None
            return problem(403, f"a server without a key answers only its own machine, as localhost; {_REMEDY}")
        if allowed >= needs:
            return None
        if allowed == Access.REPLY:
            return problem(403, "the reply key can only rank, ask and give feedback; this needs the API key")
        return problem(401, "the API key is missing or wrong; send it as `Authorization: Bearer KEY`")

    def _allowed(self, authorization: bytes) -> Access:
        scheme, _, token = authorization.partition(b" ")
        for key, access in ((self.api_key, Access.EDIT), (self.reply_key, Access.REPLY)):
            if key and hmac.compare_digest(token.strip(), key.strip().encode()) and scheme.lower() == b"bearer":
                return access
        return Access.PUBLIC


def _is_local(scope: Scope, headers: Mapping[bytes, bytes]) -> bool:
    """Any site can make a browser call loopback, but cannot choose the `Host` and the `Origin` that it sends."""
    own, port = scope.get("server") or ("", None)
    if port is not None and (":" in own or own.replace(".", "").isdecimal()) and not _is_loopback(own):
        return False
    urls = [prefix + headers[name] for name, prefix in ((b"host", b"//"), (b"origin", b"")) if name in headers]
    try:
        names = [urlsplit(url.decode("latin-1")).hostname or "" for url in urls]
    except ValueError:
        return False
    # A client in the same process, as in a test, gives the server a name in place of an address.
    return all(_is_loopback(name) or (name and name == own) for name in names)


def _is_loopback(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost" or name.endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
