"""What a data file holds: chats, groups of candidates, labelled conversations and replies."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from matcher.runtime.checks import describe
from matcher.runtime.errors import InputError
from matcher.runtime.pool.bound import Drawn
from matcher.runtime.pool.entries import NewReply
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import Turn


@dataclass(frozen=True)
class Conversation:
    """Turns that await a reply. `id` and `place` say which row of its file it was."""

    turns: tuple[Turn, ...]
    id: Any = field(default=None, compare=False, kw_only=True)
    place: str = field(default="", compare=False, kw_only=True)

    @property
    def messages(self) -> list[dict[str, str]] | list[str]:
        """The context as `Matcher` takes it. An empty turn survives only as a plain string."""
        if all(turn.text.strip() for turn in self.turns):
            return [turn.as_dict() for turn in self.turns]
        return [turn.text for turn in self.turns]


@dataclass(frozen=True)
class Group(Conversation):
    """One context with its candidates. A label is 1 for a right reply and 0 for a wrong one."""

    candidates: tuple[str, ...]
    labels: tuple[int, ...] | None = None

    def required_labels(self) -> tuple[int, ...]:
        if self.labels is None:
            raise InputError('a group has "candidates" but no "labels"; add 1 for each right reply and 0 for the rest')
        return self.labels


@dataclass(frozen=True)
class Labelled:
    """A conversation with the id of the stored reply that is right for it, or None where no reply fits."""

    turns: tuple[Turn, ...]
    reply: str | None
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)  # only what names its tenant
    drawn: Drawn = field(default_factory=Drawn)


@dataclass(frozen=True)
class ExportRecord:
    """A line of a pool's export that is no reply. The pool knows how to read it."""

    value: Mapping[str, Any]


Record = Chat | Group
Item = Chat | Conversation | Labelled | NewReply | ExportRecord
_LABEL = re.compile(r"[01]([.,]0+)?(e\+00)?|true|false")


def is_for_pool(wanted: tuple[type, ...]) -> bool:
    """Whether a file is read to fill a pool. Only then is a bare text a reply."""
    return ExportRecord in wanted


def is_label(value: object) -> bool:
    return bool(_LABEL.fullmatch(str(value).strip().lower()))


def read_label(value: object) -> int:
    if not is_label(value):
        raise InputError(f"a label must be 0 or 1, not {describe(value)}")
    return int(str(value).strip()[0] in "1tT")
