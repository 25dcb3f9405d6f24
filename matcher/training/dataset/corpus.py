"""Training and validation data as arrays of token ids, so that millions of lines fit in memory."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from matcher.data.conversations import Key, digest
from matcher.data.records import Group, Record
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import ASSISTANT, USER, Turn
from matcher.runtime.text.pairs import ENCODER_UNIT
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.hard_negatives import HardNegatives


@dataclass(frozen=True)
class Corpus:
    """Texts with equal tokens are stored once, and referred to by number. Text 0 is empty, and fills absent turns."""

    tokens: np.ndarray  # all texts, end to end
    offsets: np.ndarray  # [texts + 1]
    contexts: np.ndarray  # [examples, turns]
    speakers: np.ndarray  # [examples, turns]
    chats: np.ndarray  # [examples]
    files: np.ndarray  # [examples]: the file that each comes from
    mirrored: np.ndarray  # [examples]: whether the reply is the user's, with the roles swapped
    hard_negatives: np.ndarray  # [examples]: a text from `HardNegatives`, or text 0
    empty_negatives: np.ndarray  # [examples]: whether that text says nothing
    starts: np.ndarray  # [examples + 1], into the next two
    candidates: np.ndarray  # a right reply, if there is one, comes first in training data
    labels: np.ndarray
    added: np.ndarray  # whether a candidate is a hard negative that was added to a validation group
    share_cut: float

    def __len__(self) -> int:
        return len(self.contexts)

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def replies(self) -> np.ndarray:
        """Each example's right reply, or -1."""
        first = self.starts[:-1]
        return np.where(self.labels[first] == 1, self.candidates[first], -1)

    @cached_property
    def encoder_negatives(self) -> np.ndarray:
        """Each example's hard negative for a frozen encoder, or text 0.

        One vector cannot tell a wrong name or number, and each text costs a pass of the encoder. So these are few.
        """
        return self.hard_negatives * (self.empty_negatives & (np.arange(len(self)) % 2 == 0))

    def head(self, count: int | None) -> "Corpus":
        """The first examples, or all."""
        starts = self.starts[: count and count + 1]
        by_example = ("contexts", "speakers", "chats", "files", "mirrored", "hard_negatives", "empty_negatives")
        kept = {name: getattr(self, name)[:count] for name in by_example}
        kept |= {name: getattr(self, name)[: starts[-1]] for name in ("candidates", "labels", "added")}
        return replace(self, starts=starts, **kept)

    def without_encoder(self) -> "Corpus":
        """For a pair of tokenizers: the small model's ids alone. A text may then end in padding."""
        return replace(self, tokens=(self.tokens % ENCODER_UNIT).astype(np.int32))

    def ids(self, texts: np.ndarray, length: int) -> np.ndarray:
        places = self.offsets[texts, None] + np.arange(length)
        real = places < self.offsets[texts + 1, None]
        return np.where(real, self.tokens[np.where(real, places, 0)], 0).astype(np.int64)

    def rows(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The candidates of some examples: which of those each belongs to, and its place in `candidates`."""
        counts = self.starts[examples + 1] - self.starts[examples]
        owners = np.repeat(np.arange(len(examples)), counts)
        return owners, self.starts[examples][owners] + np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]

    def idf(self, vocabulary_size: int) -> np.ndarray:
        """Inverse document frequency, scaled so that a token which never occurs has 1."""
        counts, texts = np.zeros(vocabulary_size), len(self.lengths)
        for start in range(0, texts, 100_000):
            end = min(start + 100_000, texts)
            text = np.repeat(np.arange(end - start), self.lengths[start:end])
            pairs = np.unique(text * vocabulary_size + self.tokens[self.offsets[start] : self.offsets[end]])
            counts += np.bincount(pairs % vocabulary_size, minlength=vocabulary_size)
        return np.log((texts + 1) / (counts + 1)) / np.log(texts + 1)


class _Builder:
    def __init__(self, tokenizer: TextTokenizer, max_turns: int, with_hard_negatives: bool) -> None:
        self.tokenizer, self.max_turns = tokenizer, max_turns
        self.negatives = HardNegatives() if with_hard_negatives else None
        self.hard_negatives, self.empty_negatives, self.added = array("i"), array("b"), array("b")
        paired = tokenizer.for_meanings is not tokenizer
        self.tokens, self.offsets = array("q" if paired else "i"), array("q", [0, 0])
        self.contexts, self.speakers, self.chats, self.mirrored = array("i"), array("b"), array("Q"), array("b")
        self.starts, self.candidates, self.labels = array("q", [0]), array("i"), array("b")
        self.numbers = {hash(b""): 0}
        self.recent: dict[str, int] = {}
        self.files, self.file, self.cut = array("i"), 0, 0

    def number(self, text: str) -> int:
        if text in self.recent:
            return self.recent[text]
        if len(self.recent) > 50_000:
            self.recent.clear()
        ids, cut = self.tokenizer.ids(text)
        tokens = array(self.tokens.typecode, ids)
        number = self.recent[text] = self.numbers.setdefault(hash(tokens.tobytes()), len(self.numbers))
        if number == len(self.offsets) - 1:
            self.tokens.extend(tokens)
            self.offsets.append(len(self.tokens))
            self.cut += cut
        return number

    def add(self, chat: int, turns: Sequence[Turn], texts: Sequence[str], labels: Sequence[int], mirror: bool) -> None:
        turns = turns[-self.max_turns :]
        absent = [0] * (self.max_turns - len(turns))
        self.contexts.extend([self.number(turn.text) for turn in turns] + absent)
        self.speakers.extend([USER + ASSISTANT - t.speaker if mirror else t.speaker for t in turns] + absent)
        self.chats.append(chat)
        self.files.append(self.file)
        self.mirrored.append(mirror)
        self.candidates.extend(map(self.number, texts))
        self.labels.extend(labels)
        self.added.extend([False] * len(labels))
        self.starts.append(len(self.candidates))
        negative = self.negatives.for_reply(turns, texts[0]) if self.negatives else None
        self.hard_negatives.append(self.number(negative.text) if negative else 0)
        self.empty_negatives.append(negative is not None and negative.is_empty)

    def add_hard_candidates(self, turns: Sequence[Turn]) -> None:
        """Add wrong candidates to the last example: copies of these turns, and its hard negative if that is empty."""
        numbers = {self.number(turn.text) for turn in turns}
        if self.empty_negatives[-1]:
            numbers.add(self.hard_negatives[-1])
        for number in sorted(numbers.difference(self.candidates[self.starts[-2] :])):
            self.candidates.append(number)
            self.labels.append(0)
            self.added.append(True)
        self.starts[-1] = len(self.candidates)

    def build(self) -> Corpus:
        return Corpus(
            np.asarray(self.tokens or [0]),
            np.asarray(self.offsets),
            np.asarray(self.contexts).reshape(-1, self.max_turns),
            np.asarray(self.speakers).reshape(-1, self.max_turns),
            np.unique(np.asarray(self.chats), return_inverse=True)[1],
            np.asarray(self.files),
            np.asarray(self.mirrored).astype(bool),
            np.asarray(self.hard_negatives),
            np.asarray(self.empty_negatives).astype(bool),
            np.asarray(self.starts),
            np.asarray(self.candidates),
            np.asarray(self.labels),
            np.asarray(self.added).astype(bool),
            self.cut / max(1, len(self.numbers) - 1),
        )


def training_corpus(
    files: Iterable[tuple[Iterable[Record], bool]],
    tokenizer: TextTokenizer,
    max_turns: int,
    with_hard_negatives: bool = False,
    key: Key = digest,
) -> Corpus:
    """One example for each right reply. Each file is its records, and whether to predict the user's turns too."""
    builder = _Builder(tokenizer, max_turns, with_hard_negatives)
    for records, mirror in files:
        for record in records:
            _add_examples(builder, record, key(record), mirror)
        builder.file += 1
    return builder.build()


def _add_examples(builder: _Builder, record: Record, chat: int, mirror: bool) -> None:
    if isinstance(record, Chat):
        for speaker in (ASSISTANT, USER) if mirror else (ASSISTANT,):
            for turns, reply in record.examples(builder.max_turns, speaker):
                builder.add(chat, turns, [reply], [1], mirror=speaker == USER)
        return
    labelled = list(zip(record.candidates, record.required_labels(), strict=True))
    rights, wrongs = [t for t, label in labelled if label], [t for t, label in labelled if not label]
    for right in rights:
        builder.add(chat, record.turns, [right, *wrongs], [1] + [0] * len(wrongs), mirror=False)
    if wrongs and not rights:
        builder.add(chat, record.turns, wrongs, [0] * len(wrongs), mirror=False)


def validation_corpus(
    groups: Iterable[Group], tokenizer: TextTokenizer, max_turns: int, copies: bool = False, empty: bool = False
) -> Corpus:
    """Copies of turns and empty replies can join the candidates, so that validation does not favour them."""
    builder = _Builder(tokenizer, max_turns, with_hard_negatives=empty)
    for group in groups:
        builder.add(digest(group), group.turns, group.candidates, group.required_labels(), mirror=False)
        builder.add_hard_candidates(group.turns[-min(2, max_turns) :] if copies else ())
    return builder.build()
