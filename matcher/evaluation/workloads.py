"""What `matcher bench` and the benchmarks time: text in, scores out."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from matcher.data.records import Group, Record
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.text.messages import ASSISTANT

CASES = ("cold", "warm", "next turn")
SAMPLES = 20

_WORDS = """the you to i a for is and that it in on of please at can your would like have with what there will be do
need want this me from time thanks how yes no my about help one day any are book find check good name number which
city tomorrow ticket hotel order account table today morning address price phone confirm people leave flight bus room
weather payment evening card street music movie doctor park station house balance change cancel two three four
friday monday march sunday north airport dollars rating available restaurant appointment reservation"""


@dataclass(frozen=True)
class Sample:
    """A conversation that is two messages longer than the request's, so that it has a turn before."""

    history: list[str]
    candidates: list[str]

    @property
    def messages(self) -> list[str]:
        return self.history[2:]

    def prepare(self, matcher: Matcher, case: str) -> Callable[[], object]:
        """Bring the caches to the state that `case` names, and return the call to time."""
        engine_of(matcher).cache.clear()
        if case == "warm":
            matcher.score(["hello"], self.candidates)
        elif case == "next turn":
            matcher.score(self.history[:-2], self.candidates)
        return lambda: matcher.score(self.messages, self.candidates)


def generated_samples(turns: int = 10, candidates: int = 100, words: int = 10, seed: int = 0) -> list[Sample]:
    """Made-up text with the lengths of real chats: a median of `words`, and a long tail."""
    rng, vocabulary = random.Random(seed), _WORDS.split()
    weights = list(accumulate(1 / (rank + 3) for rank in range(len(vocabulary))))

    def texts(count: int) -> list[str]:
        lengths = (max(2, round(words * rng.lognormvariate(0, 0.55))) for _ in range(count))
        return [" ".join(rng.choices(vocabulary, cum_weights=weights, k=n)).capitalize() + "." for n in lengths]

    return [Sample(texts(turns + 2), texts(candidates)) for _ in range(SAMPLES)]


def corpus_samples(records: Iterable[Record], turns: int = 10, candidates: int = 100) -> list[Sample]:
    """Conversations and distinct replies of a real corpus. Short chats are joined to reach the number of turns."""
    rng, histories = random.Random(0), []
    replies: dict[str, None] = {}
    for record in records:
        histories.append([turn.text for turn in record.turns])
        own = (
            record.candidates if isinstance(record, Group) else (t.text for t in record.turns if t.speaker == ASSISTANT)
        )
        replies |= dict.fromkeys(own)
        if len(histories) >= 2000 and len(replies) >= 2 * candidates:
            break
    if len(replies) < candidates or not any(histories):
        raise InputError(
            f"the data has {len(replies)} different replies, and {candidates} are needed; lower --candidates"
        )
    long = [history for history in histories if len(history) >= turns + 2]
    if len(long) < SAMPLES:
        long = [_joined(rng.sample(histories, len(histories)), turns + 2) for _ in range(SAMPLES)]
    return [Sample(own[: turns + 2], rng.sample(list(replies), candidates)) for own in rng.sample(long, SAMPLES)]


def _joined(histories: Sequence[list[str]], count: int) -> list[str]:
    texts = [text for history in histories for text in history]
    return [texts[at % len(texts)] for at in range(count)]
