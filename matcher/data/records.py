"""What a data file holds: whole chats, or groups of candidates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from matcher.runtime.checks import as_list, describe
from matcher.runtime.errors import InputError
from matcher.runtime.text.chats import Chat, read_chat
from matcher.runtime.text.messages import Turn, read_conversation, read_texts


@dataclass(frozen=True)
class Group:
    """One context with its candidates. A label is 1 for a right reply and 0 for a wrong one."""

    turns: tuple[Turn, ...]
    candidates: tuple[str, ...]
    labels: tuple[int, ...] | None = None

    @property
    def messages(self) -> list[dict[str, str]] | list[str]:
        """The context as `Matcher` takes it. An empty turn survives only as a plain string."""
        if all(turn.text.strip() for turn in self.turns):
            return [turn.as_dict() for turn in self.turns]
        return [turn.text for turn in self.turns]

    def required_labels(self) -> tuple[int, ...]:
        if self.labels is None:
            raise InputError('a group has "candidates" but no "labels"; add 1 for each right reply and 0 for the rest')
        return self.labels


@dataclass(frozen=True)
class Labelled:
    """A conversation with the id of the stored reply that is right for it, or None where no reply fits."""

    turns: tuple[Turn, ...]
    reply: str | None


Record = Chat | Group


def read_record(value: Any) -> Record:
    if isinstance(value, Chat | Group):
        return value
    if not isinstance(value, Mapping) or "candidates" not in value:
        return read_chat(value)
    if "messages" not in value:
        raise InputError('a group needs the key "messages" beside "candidates"')
    turns, candidates = read_conversation(value["messages"]), read_texts(value["candidates"], "candidates")
    if value.get("labels") is None:
        return Group(turns, candidates)
    labels = tuple(map(read_label, as_list(value["labels"], "labels", "0s and 1s")))
    if len(labels) != len(candidates):
        raise InputError(f"there are {len(candidates)} candidates but {len(labels)} labels; give one label for each")
    return Group(turns, candidates, labels)


_LABEL = re.compile(r"[01]([.,]0+)?(e\+00)?|true|false")


def is_label(value: object) -> bool:
    return bool(_LABEL.fullmatch(str(value).strip().lower()))


def read_label(value: object) -> int:
    if not is_label(value):
        raise InputError(f"a label must be 0 or 1, not {describe(value)}")
    return int(str(value).strip()[0] in "1tT")
