"""Ranking groups made from plain chats."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from matcher.data.conversations import Key, digest
from matcher.data.records import Group, Record
from matcher.runtime.errors import InputError
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import Turn

GROUP_SIZE = 10


class Example(NamedTuple):
    chat: int
    turns: tuple[Turn, ...]
    reply: str


def right_replies(records: Iterable[Record], key: Key = digest) -> Iterator[Example]:
    for record in records:
        chat = key(record)
        if isinstance(record, Chat):
            yield from (Example(chat, *example) for example in record.examples())
        else:
            labelled = zip(record.candidates, record.required_labels(), strict=True)
            yield from (Example(chat, record.turns, text) for text, label in labelled if label)


def sample_groups(examples: Sequence[Example], others: Sequence[Example], seed: int) -> list[Group]:
    """Each true reply, shuffled among nine different replies from other chats of `others`."""
    rng = random.Random(seed)
    groups = []
    for example in examples:
        candidates = {example.reply: 1}
        for _ in range(50 * GROUP_SIZE):
            other = rng.choice(others)
            if other.chat != example.chat:
                candidates.setdefault(other.reply, 0)
            if len(candidates) == GROUP_SIZE:
                break
        if len(candidates) == 1:
            raise InputError("wrong replies are drawn from other chats; give at least two chats with different replies")
        texts, labels = zip(*rng.sample(list(candidates.items()), len(candidates)), strict=True)
        groups.append(Group(example.turns, texts, labels))
    return groups
