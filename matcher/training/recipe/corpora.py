"""The folder of public data, and the chats that the starters train on."""

import json
import random
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from matcher.runtime.errors import InputError
from matcher.runtime.outputs import open_output
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import USER, Turn
from matcher.runtime.text.sentences import SENTENCE_END
from matcher.training.tagger.marked import read_written

_SPLIT_CORPORA = ("sgd", "star", "ubuntu-irc")  # each has train.jsonl.gz and valid.jsonl.gz
_NEW_SUBJECT = "taskmaster4"  # no starter trains on it, so it shows what a new team would get
_CUT_CHATS, _CUT_SENTENCES = 0.4, 0.7


@dataclass(frozen=True)
class PublicData:
    """Only these files are read, so test data that lies beside them stays out of every model."""

    folder: Path

    def check(self) -> None:
        """Raises `InputError` for a missing file, so that a run does not fail after an hour."""
        needed = [*self.chats.values(), *self.groups, self.new_subject, self.details, self.debian]
        needed += [self.folder / "wordnet/data.noun", *(self.faqs or [self.folder / "talk/NAME-train"])]
        for path in needed:
            if not path.exists():
                raise InputError(f"the recipe needs {path}; recipes/README.md lists the data")

    @property
    def chats(self) -> dict[str, Path]:
        wide = {path.name.removesuffix(".jsonl.gz"): path for path in sorted(self.folder.glob("wide/*.jsonl.gz"))}
        wide.pop(_NEW_SUBJECT, None)
        return {name: self.folder / name / "train.jsonl.gz" for name in _SPLIT_CORPORA} | wide

    @property
    def groups(self) -> list[Path]:
        return [self.folder / name / "valid.jsonl.gz" for name in _SPLIT_CORPORA]

    @property
    def new_subject(self) -> Path:
        return self.folder / "wide" / f"{_NEW_SUBJECT}.jsonl.gz"

    @property
    def faqs(self) -> list[Path]:
        return sorted(self.folder.glob("talk/*-train"))

    @property
    def details(self) -> Path:
        return self.folder / "details/train.jsonl.gz"

    @property
    def wordnet(self) -> list[Path]:
        return sorted(self.folder.glob("wordnet/data.*"))

    @property
    def debian(self) -> Path:
        return self.folder / "debian/Translation-en"


def written_chats(written: Path) -> list[Chat]:
    """The support chats that were written for the tagger. They have far more subjects than the public corpora."""
    marked = chain.from_iterable(map(read_written, sorted(written.glob("tagger/train/*.txt"))))
    return [Chat(tuple(message.turn for message in chat)) for chat in marked if len(chat) > 1]


def write_live_chats(chats: list[Chat], out: Path, seed: int, most: int) -> None:
    """Write `most` of the chats, with some cut into shorter messages, as people type in a live chat."""
    rng = random.Random(seed)
    if most < len(chats):
        chats = rng.sample(chats, most)
    with open_output(out) as file:
        for chat in chats:
            # The choice depends on the chat alone, so a sample has the messages that the whole corpus has.
            rng.seed(chat.digest() + seed)
            turns = _cut(chat, rng) if rng.random() < _CUT_CHATS else chat.turns
            messages = [{"role": "user" if t.speaker == USER else "assistant", "content": t.text} for t in turns]
            file.write(json.dumps({"messages": messages}).encode() + b"\n")


def _cut(chat: Chat, rng: random.Random) -> list[Turn]:
    turns: list[Turn] = []
    for turn in chat.turns:
        for place, sentence in enumerate(filter(str.strip, SENTENCE_END.split(turn.text))):
            if place and rng.random() > _CUT_SENTENCES:
                sentence = f"{turns.pop().text} {sentence}"
            turns.append(Turn(turn.speaker, sentence))
    return turns
