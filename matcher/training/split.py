"""A first look at the data, and its division into training and validation."""

import hashlib
import logging
import random
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass

from matcher.data.records import Group, Record
from matcher.data.sampling import chat_key, right_replies, sample_groups
from matcher.data.sources import Source
from matcher.evaluation.metrics import is_scorable
from matcher.runtime.errors import InputError
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import well_formed

logger = logging.getLogger(__name__)

MIN_CHATS = 8
_FEWEST_HELD_OUT = 3
_VALIDATION_GROUPS = 1500
_MOST_GIVEN_GROUPS = 5000
_SAMPLE_TEXTS = 300_000


@dataclass(frozen=True)
class Split:
    source: Source
    held_out: frozenset[int]
    trained_on: frozenset[int]
    sizes: list[int]  # the replies in each part of the source
    sample: list[str]  # texts to learn a tokenizer from
    groups: list[Group]

    @property
    def replies(self) -> int:
        return sum(self.sizes)

    def training_records(self, part: Source | None = None) -> Iterator[Record]:
        return (record for record in part or self.source if chat_key(record) not in self.held_out)

    def signature(self) -> str:
        return hashlib.sha256(repr((self.replies, sorted(self.trained_on))).encode()).hexdigest()[:16]


def split_data(source: Source, valid: Source | None, seed: int, seen: Set[int] = frozenset()) -> Split:
    """`seen` are the chats that the starting model was trained on, which would flatter it in validation."""
    rng = random.Random(seed)
    keys: set[int] = set()
    sizes = []
    for part in source.parts():
        counts = Counter(example.chat for example in right_replies(part))
        keys.update(counts)
        sizes.append(counts.total())
    replies = sum(sizes)
    if len(keys) < MIN_CHATS:
        raise InputError(
            f"training needs at least {MIN_CHATS} different chats in which the assistant replies to a message, "
            f"or as many example questions; the data has {len(keys)}"
        )
    held_out: frozenset[int] = frozenset()
    if valid is None:
        share = min(0.1, _VALIDATION_GROUPS / replies)
        unseen = keys - seen if len(keys - seen) >= 2 * _FEWEST_HELD_OUT else keys
        count = min(max(_FEWEST_HELD_OUT, round(share * len(keys))), len(unseen) // 2)
        held_out = frozenset(rng.sample(sorted(unseen), count))
    kept, sample = [], []
    for record in source:
        if held_out and chat_key(record) in held_out:
            kept.append(record)
        elif rng.random() * replies * 2 < _SAMPLE_TEXTS:
            texts = record.turns if isinstance(record, Chat) else record.turns[-1:]
            sample += [well_formed(turn.text) for turn in texts]
            sample += map(well_formed, getattr(record, "candidates", ())[:1])
    records = kept if valid is None else list(valid)
    if seen:
        records = _leave_out_seen(records, keys, seen)
    without_wrong = [record for record in records if isinstance(record, Chat) or all(record.required_labels())]
    groups = _draw_groups(records if valid is None else without_wrong, seed)
    if valid is not None:
        given = [record for record in records if isinstance(record, Group) and is_scorable(record.required_labels())]
        groups += rng.sample(given, _MOST_GIVEN_GROUPS) if len(given) > _MOST_GIVEN_GROUPS else given
    if not groups:
        raise InputError("the validation data has no chat with a reply, and no group with a right and a wrong reply")
    return Split(source, held_out, frozenset(keys - held_out), sizes, sample, groups)


def _leave_out_seen(records: list[Record], training_keys: set[int], seen: Set[int]) -> list[Record]:
    keys = [chat_key(record) for record in records]
    unseen = [record for record, key in zip(records, keys, strict=True) if key not in seen]
    enough = len(unseen) >= min(_FEWEST_HELD_OUT, len(records))
    if count := len(training_keys.union(keys) & seen):
        effect = (
            "validation leaves them out" if enough else "too few others are left, so validation's figures are too good"
        )
        logger.warning("the starting model was already trained on %d of these chats; %s", count, effect)
    return unseen if enough else records


def _draw_groups(records: list[Record], seed: int) -> list[Group]:
    examples = list(right_replies(records))
    if len(examples) > _MOST_GIVEN_GROUPS:
        return sample_groups(random.Random(seed).sample(examples, _MOST_GIVEN_GROUPS), examples, seed)
    # A small set meets several draws of wrong replies, which steadies what is fitted on it.
    draws = min(5, max(1, _VALIDATION_GROUPS // max(1, len(examples))))
    return sample_groups(examples * draws, examples, seed)
