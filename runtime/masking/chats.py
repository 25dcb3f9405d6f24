"""Customers' details in chats, turned into placeholders.

What a customer types in the shape of a detail is theirs, also where the agent repeats it. What an agent brings up may
come from the customer's account, so it stays only if something shows it to be the team's.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ..text.messages import USER, Turn
from ..text.sentences import SENTENCE_END
from ..text.tfidf import fold
from ..threads.deadlines import stop_if_abandoned
from .details import Detail, find_details, key_of, speaks_of_birth
from .identifiers import find_identifiers, issued_codes, spaced_codes
from .names import find_names, learn_names

# The names of the placeholders.
KINDS = frozenset({"name", "email", "phone", "address", "card", "number", "code", "username", "link", "date"})
TEAM_CHATS = 3  # in which agents must bring a detail up for it to be the team's
_CONTEXT = 60  # characters before a detail that say whose it is
_QUESTION = 300  # characters at the end of an agent's message that say what it asks for
_REACH = r"call|phone|ring|dial|text|e-?mail|message|contact|reach|write to|visit"
_TEAM_PLACE = r"number|line|phone|e-?mail|address|office|shop|store|branch|warehouse|team|desk|department|support"
# An invitation to get in touch. A bare "our" or "call" is none: "Our records show…", "We will call…".
_OURS = re.compile(
    rf"\b(?:{_REACH}|find|follow|to|give) (?:us|our)\b"
    rf"|(?:(?:^|, )(?:call|ring|dial)|\b(?:please|you can|you may|just|or|free to) (?:{_REACH}))"
    r" (?:the .* (?:on|at) )?$"
    rf"|\b(?:our (?:[\w-]+ ){{0,3}}(?:{_TEAM_PLACE})|(?:hot|help) ?line|support|customer service)"
    r"(?::| is\b| at\b| on\b)"
    r"|\b(?:we are|we're) (?:at|on|based)\b|\blocated\b",
    re.IGNORECASE,
)
_YOURS = re.compile(
    rf"\b(?:your|on file|records|registered|(?:{_REACH}|to|for) you|"
    r"(?:sent|e-?mailed|posted|shipped|delivered) (?:[\w-]+ ){0,3}to)\b",
    re.IGNORECASE,
)
_TEAM_MAILBOX = re.compile(
    r"(?:support|help|helpdesk|info|contact|sales|billing|service|care|hello|team|returns|refunds|orders|privacy|"
    r"security|feedback|no-?reply|customer[._-]?\w+)@",
    re.IGNORECASE,
)
_FREE_PHONE = re.compile(r"(?:\+?1)?[ .(-]*8(?:00|33|44|55|66|77|88)[ .)-]+\d{3}[ .-]\d{4}$|080[08] |1800")
_HELP_PAGE = re.compile(r"[^?]*/(?:articles?|kb|faqs?|docs|help)/[^?]*", re.IGNORECASE)
_TOKEN = re.compile(
    r"\d{5}|@|%40|(?<![a-z\d])(?=[a-z]{0,40}\d+[a-z]+\d)[a-z\d]{6}|"
    r"(?:token|key|code|\bid|_id|ref|reference|name|user|order|booking|account)=",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?:\w+://)?[^/?]*")
_TOKENS = re.compile(r"[^\s,;\"'()]*[^\s,;\"'().!?:]")
_RECENT = 4  # messages that can announce a code


class MaskedTurn(NamedTuple):
    speaker: int
    text: str
    blanks: tuple[str, ...] = ()  # the placeholders that masking put into the text


def mask_chats(
    chats: Sequence[Sequence[Turn]], is_the_teams: Callable[[str], bool] = lambda text: False, in_order: bool = True
) -> list[list[MaskedTurn]]:
    """The same chats, with placeholders for their customers' details.

    `is_the_teams` says whether a phone number or the like is known from elsewhere to be the team's. Without
    `in_order`, a chat's turns may come in any order.
    """
    readings = [_Reading(*chat, in_order) for chat in zip(chats, learn_names(chats, in_order), strict=True)]
    by_agents = Counter(key for reading in readings for key in reading.brought_up)
    by_customers = Counter(key for reading in readings for key in reading.customers)
    teams = {key for key, chats in by_agents.items() if chats >= max(TEAM_CHATS, 2 * by_customers[key])}
    known = cache(is_the_teams)
    return [list(reading.masked(teams, known)) for reading in readings]


class _Reading:
    """One chat's details, and who gave each first."""

    def __init__(self, turns: Sequence[Turn], names: set[str], in_order: bool) -> None:
        self._turns, self._names = turns, names
        self._details: list[list[Detail]] = []
        self._identifiers: dict[str, str] = {}  # their kinds, by key
        self.customers: dict[str, str] = {}  # likewise
        self.brought_up: set[str] = set()  # by an agent, and not as the customer's
        question, about_birth = "", any(speaks_of_birth(turn.text) for turn in turns)
        for place, (speaker, text) in enumerate(turns):
            stop_if_abandoned()
            details = find_details(text, question if speaker == USER else "", about_birth)
            details += spaced_codes(text, question)
            if speaker != USER:
                details += issued_codes(text, [turn.text for turn in turns[max(0, place - _RECENT) : place]])
            self._details.append(details)
            self._identifiers |= find_identifiers(text, question, speaker == USER)
            for detail in details:
                is_customers = speaker == USER or _is_called_yours(text, detail)
                if not is_customers and detail.key not in self.customers:
                    self.brought_up.add(detail.key)
                elif is_customers and (detail.key not in self.brought_up or not in_order):
                    self.customers.setdefault(detail.key, detail.kind)
            question = question if speaker == USER else text[-_QUESTION:]
        self.brought_up -= self.customers.keys()

    def masked(self, teams: set[str], is_the_teams: Callable[[str], bool]) -> Iterator[MaskedTurn]:
        staying = {
            detail.key
            for (speaker, text), details in zip(self._turns, self._details, strict=True)
            for detail in details
            if self._stays(Turn(speaker, text), detail, teams, is_the_teams)
        }
        for (speaker, text), details in zip(self._turns, self._details, strict=True):
            stop_if_abandoned()
            others = find_names(text, self._names) + self._find_identifiers(text)
            yield MaskedTurn(speaker, *_replace(text, details + others, staying, self.customers))

    def _stays(self, turn: Turn, detail: Detail, teams: set[str], is_the_teams: Callable[[str], bool]) -> bool:
        shown = turn.text[detail.start : detail.end]
        if self._is_personal(shown):
            return False
        if detail.key in teams or _is_public(shown, detail, self.customers):
            return True
        is_brought_up = turn.speaker != USER and detail.key in self.brought_up
        if is_brought_up and _looks_like_ours(turn.text, detail):
            return True
        # Customers quote the team's number and links too.
        return (is_brought_up or detail.kind in ("phone", "email", "link")) and is_the_teams(shown)

    def _is_personal(self, text: str) -> bool:
        """Whether a link or an address holds the customer's name."""
        return not self._names.isdisjoint(re.findall(r"[^\W\d_]{3,}", fold(text)))

    def _find_identifiers(self, text: str) -> list[Detail]:
        tokens = ((token, key_of(token[0])) for token in _TOKENS.finditer(text)) if self._identifiers else ()
        return [Detail(*token.span(), self._identifiers[key], key) for token, key in tokens if key in self._identifiers]


def _sentence_before(text: str, detail: Detail) -> str:
    return SENTENCE_END.split(text[max(0, detail.start - _CONTEXT) : detail.start])[-1]


def _is_called_yours(text: str, detail: Detail) -> bool:
    """Whether the nearest word that says whose a detail is gives it to the customer."""
    before = _sentence_before(text, detail)
    yours, ours = ([found.end() for found in cue.finditer(before)] for cue in (_YOURS, _OURS))
    return detail.kind != "link" and max(yours, default=0) > max(ours, default=0) and len(before) - yours[-1] < 35


def _looks_like_ours(text: str, detail: Detail) -> bool:
    """A way to reach the team."""
    return detail.kind in ("phone", "email", "address", "username") and bool(
        _OURS.search(_sentence_before(text, detail))
    )


def _is_public(shown: str, detail: Detail, customers: dict[str, str]) -> bool:
    if detail.kind == "link":
        path = _PATH.sub("", shown, count=1)
        if detail.key in customers:
            return not path.strip("/")
        holds_a_detail = any(key_of(part) in customers for part in re.split(r"[/?&=#]", path))
        return not holds_a_detail and bool(_HELP_PAGE.fullmatch(shown) or not _TOKEN.search(path))
    if detail.key in customers:
        return False
    return bool(_TEAM_MAILBOX.match(shown) or (detail.kind == "phone" and _FREE_PHONE.match(shown)))


def _replace(text: str, details: list[Detail], staying: set[str], kinds: dict[str, str]) -> tuple[str, tuple[str, ...]]:
    """The text with placeholders, and their names. Of details that overlap, the first and longest decides."""
    parts, blanks, done = [], [], 0
    for start, end, kind, key in sorted(details, key=lambda detail: (detail.start, -detail.end)):
        if start >= done and key in staying:
            parts.append(text[done:end])
        elif start >= done:
            blanks.append(kinds.get(key, kind))
            parts += [text[done:start], f"{{{blanks[-1]}}}"]
        done = max(done, end)
    return "".join([*parts, text[done:]]), tuple(dict.fromkeys(blanks))
