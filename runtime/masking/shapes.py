"""Details that have a fixed shape. Most are not validated, since a mistyped one gives away nearly as much."""

import ipaddress
import re
from collections.abc import Iterator

from .tokens import BREAK

_LETTER = r"A-Za-z0-9À-ɏ_"  # `\w` would not do, since Chinese and Japanese put no space around a detail
_LABEL = rf"[{_LETTER}-]{{1,63}}"
_HOST = rf"{_LABEL}(?:\.{_LABEL}){{0,8}}"
_SHAPE = re.compile(
    rf"(?<![{_LETTER}])(?:"
    rf"(?P<email>[{_LETTER}][{_LETTER}.+'%-]{{0,63}}"
    rf"(?:(?: ?@ | @(?=[a-z]))(?={_LABEL}\.[a-z]{{2}})|@){_HOST})"
    rf"|(?P<link>(?:https?://{_HOST}|(?<![.-]){_LABEL}\.{_HOST}(?<=[a-z]{{2}}))(?::\d{{1,5}})?"
    r"[/?][!#-;=?-~]{0,2000}[a-z0-9/=#_-])"
    r"|(?P<mac>[\da-f]{2}(?P<between>[:-])[\da-f]{2}(?:(?P=between)[\da-f]{2}){4}|[\da-f]{4}(?:\.[\da-f]{4}){2})(?![:.]\w)"
    r"|(?P<ip>\d{1,3}(?:\.\d{1,3}){3}(?!\.\d)|[\da-f]{0,4}(?::[\da-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?(?<=[\da-f]))"
    r"|(?P<card>\d{4}(?P<space>[ -])\d{4}(?:(?P=space)\d{4}){2})"
    r"|(?P<phone>\+\d[\d ()./-]{5,22}\d)"
    r"|(?P<digits>(?<![\d:][.,:-])(?:\(?\d(?:[ ().-]{0,2}\d){8,40}|\d{7,8})(?![.,:]\d))"
    rf")(?![{_LETTER}])",
    re.IGNORECASE,
)
_MAY_HOLD_ONE = re.compile(r"[\d@/]|:[a-f:]|-[a-f]{2}-|\?\w", re.IGNORECASE)


def find_shapes(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, end and kind of each in a joined chat. The kind of any other long number is "digits"."""
    start = 0
    for message in text.split(BREAK):
        for found in _SHAPE.finditer(message) if _MAY_HOLD_ONE.search(message) else ():
            kind = found.lastgroup or ""
            length = _phone_length(found[0]) if kind == "phone" else len(found[0])
            if kind != "ip" or _is_ip(found[0]):  # a time has colons too
                yield start + found.start(), start + found.start() + length, kind
        start += len(message) + 1


def _phone_length(text: str) -> int:
    """Of the international number that opens a text, without any other number after it."""
    from phonenumbers import Leniency, PhoneNumberMatcher  # only few chats need its tables

    matches = PhoneNumberMatcher(text, None, Leniency.POSSIBLE)
    return next((match.end for match in matches), len(text))


def _is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
