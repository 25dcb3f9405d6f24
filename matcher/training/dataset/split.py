"""Splitting the data into training and validation, by conversation."""

import hashlib
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import chain

from matcher.data.conversations import Key, conversation_keys, digest, trained_conversations
from matcher.data.records import Group, Record
from matcher.data.sampling import right_replies, sample_groups
from matcher.data.sources import Source
from matcher.evaluation.metrics import is_scorable
from matcher.runtime.errors import InputError
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import well_formed

logger = logging.getLogger(__name__)

MIN_CHATS = 8
_MIN_HELD_OUT = 3
_VALIDATION_GROUPS = 1500
_MAX_GIVEN_GROUPS = 5000
_SAMPLE_TEXTS = 300_000


@dataclass(frozen=True)
class Split:
    source: Source
    key: Key
    held_out: frozenset[int]  # conversations, by their keys
    trained_on: frozenset[int]
    digests: frozenset[int]  # of the records that training reads
    sizes: list[int]  # the replies in each part of the source
    sample: list[list[str]]  # texts to learn a tokenizer from, by conversation
    groups: list[Group]

    @property
    def replies(self) -> int:
        return sum(self.sizes)

    def training_records(self, part: Source | None = None) -> Iterator[Record]:
        return (record for record in part or self.source if self.key(record) not in self.held_out)

    def signature(self, with_validation: bool = True) -> str:
        """A hash of the data. Checkpoints of formats 1 and 2 hashed only the training data."""
        found = hashlib.sha256(repr((self.replies, sorted(self.trained_on))).encode())
        if with_validation:
            found.update(repr(sorted(map(digest, self.groups))).encode())
        return found.hexdigest()[:16]


def split_data(
    source: Source, valid: Source | None, seed: int, seen: Set[int] = frozenset(), key: Key | None = None
) -> Split:
    """Split the data so that no conversation is on both sides.

    Args:
        source: The training data.
        valid: The validation data. Without it, some conversations are held out.
        seed: Decides which are held out.
        seen: The digests of what the starting model was trained on, which would inflate its validation metrics.
        key: Identifies a record's conversation. By default it is derived from the data.
    """
    rng = random.Random(seed)
    key = key or conversation_keys(*source.parts(), valid or ())
    counts = [Counter(example.chat for example in right_replies(part, key)) for part in source.parts()]
    keys, sizes = set().union(*counts), [count.total() for count in counts]
    if len(keys) < MIN_CHATS:
        raise InputError(
            f"training needs at least {MIN_CHATS} different chats in which the assistant replies to a message, "
            f"or as many example questions; the data has {len(keys)}"
        )
    seen = trained_conversations(chain(source, valid or ()), key, seen) if seen else seen
    held_out = _hold_out(keys, seen, sum(sizes), rng) if valid is None else frozenset()

    kept, digests = [], set()
    sample: dict[int, list[str]] = defaultdict(list)
    for record in source:
        conversation = key(record)
        if conversation in held_out:
            kept.append(record)
            continue
        digests.add(digest(record))
        if rng.random() * sum(sizes) * 2 < _SAMPLE_TEXTS:
            sample[conversation] += map(well_formed, _own_texts(record))
    records = kept if valid is None else _leave_out_shared(list(valid), key, keys)
    if seen:
        records = _leave_out_seen(records, key, seen)
    groups = _validation_groups(records, key, seed, as_given=valid is not None)
    return Split(
        source, key, held_out, frozenset(keys - held_out), frozenset(digests), sizes, [*sample.values()], groups
    )


def _hold_out(keys: set[int], seen: Set[int], replies: int, rng: random.Random) -> frozenset[int]:
    share = min(0.1, _VALIDATION_GROUPS / replies)
    unseen = keys - seen if len(keys - seen) >= 2 * _MIN_HELD_OUT else keys
    count = min(max(_MIN_HELD_OUT, round(share * len(keys))), len(unseen) // 2)
    return frozenset(rng.sample(sorted(unseen), count))


def _own_texts(record: Record) -> list[str]:
    """A group's earlier turns are in other groups too, and its wrong replies are from other conversations."""
    if isinstance(record, Chat):
        return [turn.text for turn in record.turns]
    labelled = zip(record.candidates, record.required_labels(), strict=True)
    return [record.turns[-1].text, *(text for text, label in labelled if label)]


def _leave_out_shared(records: list[Record], key: Key, training: set[int]) -> list[Record]:
    keys = list(map(key, records))
    shared = training.intersection(keys)
    if shared:
        if shared == set(keys):
            raise InputError(
                "every conversation of --valid is in the training data too, so its figures would mean nothing; "
                "give other chats, or drop --valid to have some held out"
            )
        logger.warning(
            "%d conversations of --valid are in the training data too, so validation omits them", len(shared)
        )
    return [record for record, own in zip(records, keys, strict=True) if own not in shared]


def _leave_out_seen(records: list[Record], key: Key, seen: Set[int]) -> list[Record]:
    unseen = [record for record in records if key(record) not in seen]
    enough = len(unseen) >= min(_MIN_HELD_OUT, len(records))
    effect = "validation leaves them out" if enough else "too few others are left, so validation's figures are too good"
    logger.warning("the starting model was already trained on %d of these chats; %s", len(seen), effect)
    return unseen if enough else records


def _validation_groups(records: list[Record], key: Key, seed: int, as_given: bool) -> list[Group]:
    """With `as_given`, a group that has wrong replies keeps them. All other replies get theirs from other chats."""
    given = [record for record in records if isinstance(record, Group) and is_scorable(record.required_labels())]
    if as_given:
        records = [record for record in records if isinstance(record, Chat) or all(record.required_labels())]
    examples, rng = list(right_replies(records, key)), random.Random(seed)
    if len(examples) > _MAX_GIVEN_GROUPS:
        groups = sample_groups(rng.sample(examples, _MAX_GIVEN_GROUPS), examples, seed)
    else:
        # A small set is repeated with different wrong replies, which lowers the variance of what is fitted on it.
        draws = min(5, max(1, _VALIDATION_GROUPS // max(1, len(examples))))
        groups = sample_groups(examples * draws, examples, seed)
    if as_given:
        groups += rng.sample(given, _MAX_GIVEN_GROUPS) if len(given) > _MAX_GIVEN_GROUPS else given
    if not groups:
        raise InputError("the validation data has no chat with a reply, and no group with a right and a wrong reply")
    return groups
