"""Timing `Pool.reply` on an FAQ that is made up, or on a team's own pool.

one message   a new message, alone
conversation  turn by turn through new chats, as a backend asks
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

from matcher.data.records import Record
from matcher.evaluation.workloads import SAMPLES, Sample, Workload
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool.pool import Pool
from matcher.runtime.text.messages import USER, Turn, alternate
from matcher.runtime.text.wording import forget_wordings

ONE_MESSAGE, CONVERSATION = POOL_CASES = ("one message", "conversation")
_MOST_REQUESTS = 40
_QUESTIONS_EACH = 10

Chat = tuple[Turn, ...]


@dataclass(frozen=True)
class _Asking:
    reply: Callable[[list[dict[str, str]]], object]
    turns: Chat
    rounds: Iterator[int] = field(default_factory=count)

    def prepare(self, matcher: Matcher, case: str) -> Callable[[], object]:
        number = next(self.rounds)
        return partial(self.reply, [Turn(speaker, _respaced(text, number)).as_dict() for speaker, text in self.turns])


def _respaced(text: str, number: int) -> str:
    """The same words, and yet a text that no cache knows: the number's bits say which spaces are doubled."""
    first, *others = text.split(" ")
    return first + "".join(" " * (1 + (number >> place & 1)) + word for place, word in enumerate(others))


def chats_of_samples(samples: Sequence[Sample]) -> list[Chat]:
    return [alternate(sample.history[:-1]) for sample in samples]


def chats_of_records(records: Iterable[Record]) -> list[Chat]:
    with_users = (tuple(record.turns) for record in records if any(turn.speaker == USER for turn in record.turns))
    if not (chats := list(islice(with_users, SAMPLES))):
        raise InputError("the data has no message of a user; give chats, or conversations that await a reply")
    return chats


@contextmanager
def asking(
    matcher: Matcher, location: str | Path, where: Mapping[str, Any], chats: Sequence[Chat], case: str
) -> Iterator[list[Workload]]:
    """Requests to a pool, which is only read. They must be made in their order."""
    engine_of(matcher).cache.clear()
    forget_wordings()
    requests = [chat[: end + 1] for chat in chats for end, turn in enumerate(chat) if turn.speaker == USER]
    if case == ONE_MESSAGE:
        requests = list(dict.fromkeys(turns[-1:] for turns in requests))
    with Pool.open(location, matcher, create=False) as pool:
        yield [_Asking(partial(pool.reply, where=where), turns) for turns in requests[:_MOST_REQUESTS]]


@contextmanager
def asking_an_faq(matcher: Matcher, samples: Sequence[Sample], case: str) -> Iterator[list[Workload]]:
    """The samples' long list becomes replies with their questions, in a temporary pool."""
    texts = samples[0].background.replies
    groups = (texts[start : start + _QUESTIONS_EACH] for start in range(0, len(texts), _QUESTIONS_EACH))
    with tempfile.TemporaryDirectory() as folder:
        with Pool.open(location := Path(folder, "faq.db"), matcher) as pool:
            pool.add({"text": f"Answer {number}.", "questions": group} for number, group in enumerate(groups))
        with asking(matcher, location, {}, chats_of_samples(samples), case) as workloads:
            yield workloads
