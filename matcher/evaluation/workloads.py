"""What `matcher bench` and the benchmarks time: text in, results out.

cold            neither the turns nor the candidates have been seen
warm            the candidates have been seen, and the conversation has not
next turn       the same list, and the same conversation with two more messages
changed list    a next turn whose candidates come in another order, a fifth of them swapped for other known ones
top 3 of 1,000  `rank(top_k=3)` of known candidates, for a new conversation
pool            `Pool.reply`, turn by turn through new chats
"""

import random
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, count, cycle, islice
from pathlib import Path
from typing import NamedTuple, Protocol

from matcher.data.records import Group, Record
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool.pool import Pool
from matcher.runtime.text.messages import ASSISTANT

CASES = ("cold", "warm", "next turn")
CHANGED_LIST, TOP_THREE, POOL = "changed list", "top 3 of 1,000", "pool"
ALL_CASES = (*CASES, CHANGED_LIST, TOP_THREE, POOL)
SAMPLES = 20

_LONG_LIST = 1000
_STORED_CHATS = 200
# A long list takes long to make known, and a chat gives a request for each turn, so these cases take fewer samples.
_LONG_LIST_SAMPLES, _POOL_SAMPLES = 3, 4

_WORDS = """the you to i a for is and that it in on of please at can your would like have with what there will be do
need want this me from time thanks how yes no my about help one day any are book find check good name number which
city tomorrow ticket hotel order account table today morning address price phone confirm people leave flight bus room
weather payment evening card street music movie doctor park station house balance change cancel two three four
friday monday march sunday north airport dollars rating available restaurant appointment reservation"""


class Workload(Protocol):
    def prepare(self, matcher: Matcher, case: str) -> Callable[[], object]:
        """Bring the caches to the state that `case` names, and return the call to time."""


class Request(NamedTuple):
    messages: list[str]
    candidates: list[str]
    top_k: int | None = None  # with it, the request is a call of `rank`; without, of `score`


class Background(NamedTuple):
    """More texts of the samples' kind, which they share."""

    replies: list[str]  # a long list
    chats: list[list[str]]  # to fill a pool with


@dataclass(frozen=True)
class Sample:
    """A conversation that is two messages longer than the request's, so that it has a turn before."""

    history: list[str]
    candidates: list[str]
    background: Background

    @property
    def messages(self) -> list[str]:
        return self.history[2:]

    def requests(self, case: str) -> list[Request]:
        """What to send to empty caches. The last request is the one to time."""
        turn_before, request = Request(self.history[:-2], self.candidates), Request(self.messages, self.candidates)
        if case == "warm":
            return [Request(["hello"], self.candidates), request]
        if case == "next turn":
            return [turn_before, request]
        if case == CHANGED_LIST:
            others = (text for text in self.background.replies if text not in self.candidates)
            swapped = list(islice(others, len(self.candidates) // 5))
            changed = self.candidates[len(swapped) :] + swapped
            random.Random(0).shuffle(changed)
            return [Request(["hello"], swapped), turn_before, Request(self.messages, changed)]
        if case == TOP_THREE:
            return [Request(["hello"], self.background.replies), Request(self.messages, self.background.replies, 3)]
        return [request]

    def prepare(self, matcher: Matcher, case: str) -> Callable[[], object]:
        *earlier, (messages, candidates, top_k) = self.requests(case)
        engine_of(matcher).cache.clear()
        for request in earlier:
            matcher.score(request.messages, request.candidates)
        if top_k:
            return partial(matcher.rank, messages, candidates, top_k=top_k)
        return partial(matcher.score, messages, candidates)


@dataclass(frozen=True)
class PoolTurn:
    """One turn of a chat, asked of a pool whose replies stay in the caches. A chat's turns must be asked in order."""

    pool: Pool
    messages: list[str]
    rounds: Iterator[int] = field(default_factory=count)

    def prepare(self, matcher: Matcher, case: str) -> Callable[[], object]:
        # Spaces at the end make the chat new to the caches in each round, and leave its tokens as they are.
        spaces = " " * (1 + next(self.rounds))
        return partial(self.pool.reply, [text + spaces for text in self.messages])


def case_names(turns: int, candidates: int) -> dict[str, str]:
    """Each case, with the name that a saved run has for it at these sizes."""
    names = {case: f"{case}, {turns}x{candidates}" for case in (*CASES, CHANGED_LIST)}
    return names | {case: f"{case}, {turns} turns" for case in (TOP_THREE, POOL)}


@contextmanager
def workloads_for(matcher: Matcher, samples: Sequence[Sample], case: str) -> Iterator[Sequence[Workload]]:
    """What to time for any case. A pool lives in a temporary folder until the block ends."""
    if case != POOL:
        yield samples[:_LONG_LIST_SAMPLES] if case == TOP_THREE else samples
        return
    engine_of(matcher).cache.clear()
    with tempfile.TemporaryDirectory() as folder, Pool.open(Path(folder, "pool.db"), matcher) as pool:
        pool.add_chats(samples[0].background.chats, min_count=1)
        chats = [sample.history for sample in samples[:_POOL_SAMPLES]]
        yield [PoolTurn(pool, chat[:end]) for chat in chats for end in range(1, len(chat), 2)]


def generated_samples(turns: int = 10, candidates: int = 100, words: int = 10, seed: int = 0) -> list[Sample]:
    """Made-up text with the lengths of real chats: a median of `words`, and a long tail."""
    rng, vocabulary = random.Random(seed), _WORDS.split()
    weights = list(accumulate(1 / (rank + 3) for rank in range(len(vocabulary))))

    def texts(number: int) -> list[str]:
        lengths = (max(2, round(words * rng.lognormvariate(0, 0.55))) for _ in range(number))
        return [" ".join(rng.choices(vocabulary, cum_weights=weights, k=n)).capitalize() + "." for n in lengths]

    drawn = [(texts(turns + 2), texts(candidates)) for _ in range(SAMPLES)]
    background = Background(texts(_LONG_LIST), [texts(6) for _ in range(_STORED_CHATS)])
    return [Sample(history, replies, background) for history, replies in drawn]


def corpus_samples(records: Iterable[Record], turns: int = 10, candidates: int = 100) -> list[Sample]:
    """Conversations and distinct replies of a real corpus. Short chats are joined to reach the number of turns."""
    rng, histories = random.Random(0), []
    replies: dict[str, None] = {}
    for record in records:
        histories.append([turn.text for turn in record.turns])
        sent = (turn.text for turn in record.turns if turn.speaker == ASSISTANT)
        replies |= dict.fromkeys(record.candidates if isinstance(record, Group) else sent)
        if len(histories) >= 2000 and len(replies) >= 2 * candidates:
            break
    if len(replies) < candidates or not any(histories):
        raise InputError(
            f"the data has {len(replies)} different replies, and {candidates} are needed; lower --candidates"
        )
    long = [history for history in histories if len(history) >= turns + 2]
    if len(long) < SAMPLES:
        long = [_joined(rng.sample(histories, len(histories)), turns + 2) for _ in range(SAMPLES)]
    asked = rng.sample(long, SAMPLES)
    lists = [rng.sample(list(replies), candidates) for _ in asked]
    stored = [history for history in histories if len(history) > 1 and history not in asked] or asked
    background = Background(_long_list(rng.sample(list(replies), len(replies))), stored[:_STORED_CHATS])
    return [Sample(history[: turns + 2], texts, background) for history, texts in zip(asked, lists, strict=True)]


def _joined(histories: Sequence[list[str]], length: int) -> list[str]:
    return list(islice(cycle(text for history in histories for text in history), length))


def _long_list(replies: list[str]) -> list[str]:
    """Where the data has too few replies, numbered copies make up the rest."""
    copies = (f"{text} {number}" for number in count(2) for text in replies)
    return (replies + list(islice(copies, _LONG_LIST)))[:_LONG_LIST]
