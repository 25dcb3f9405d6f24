"""The small words that set alike texts apart: numbers, names, and what is denied."""

import re
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from .terms import stem
from .tfidf import clip, fold
from .wording import KEPT_TEXTS, NEGATIONS, numbers_in, plain_words

_READ_CHARACTERS = 600
_DENIALS = NEGATIONS | {"no", "nothing", "unable"}
_CONTENT_WORD = 4  # letters; shorter words are mostly grammar
_CLAUSE_END = re.compile(r"[.,;:!?\u3002\uff0c]+| but ")
_CAPITALISED = r"[A-Z\u00c0-\u00de\u0391-\u03a9\u0410-\u042f]\w+"
_PRONOUN = (
    r"(?:It|That|This|There|Here|These|Those|He|She|We|You|They|Wh\w+|How|\w+(?:thing|one)|Ok\w*|And|So|Yes|No)\b"
)
# A capitalised word inside a sentence, or one that opens it as its subject.
_NAME = re.compile(rf"(?<=[\w,] ){_CAPITALISED}|\b(?!{_PRONOUN}){_CAPITALISED}(?= (?:is|are|was|will|has|can)\b)")


class Facts(NamedTuple):
    """What must agree for two texts to say the same, however alike they are. Words are cut to their stems."""

    numbers: tuple[str, ...]
    names: tuple[str, ...]
    denied: tuple[str, ...]
    affirmed: str  # the other words, each between spaces

    def contradict(self, other: "Facts") -> bool:
        if self.numbers != other.numbers:
            return True
        if (self.denied and self.denies(other)) or (other.denied and other.denies(self)):
            return True
        has_other_names = bool(self.names and other.names) and self.names != other.names
        return has_other_names and self.names_more_than(other) and other.names_more_than(self)

    def denies(self, other: "Facts") -> bool:
        """A "not" counts only against what the other says, so "No problem, goodbye" agrees with "Goodbye"."""
        return any(f" {word} " in other.affirmed for word in self.denied if word not in other.denied)

    def names_more_than(self, other: "Facts") -> bool:
        return any(f" {name} " not in other.affirmed and name not in other.denied for name in self.names)


def read_facts(text: str) -> Facts:
    return _read_facts(clip(text))


@lru_cache(KEPT_TEXTS)
def _read_facts(text: str) -> Facts:
    start = text[:_READ_CHARACTERS]
    denied: list[str] = []
    affirmed: list[str] = []
    clauses = list(map(plain_words, _CLAUSE_END.split(start)))
    for clause in clauses:
        if (place := next((n for n, word in enumerate(clause) if word in _DENIALS), None)) is None:
            affirmed += clause
        elif said := [word for word in clause[place + 1 :] if len(word) >= _CONTENT_WORD]:
            affirmed, denied = affirmed + clause[:place], denied + said
        else:  # as in "it is not", or a plain "no"
            denied += [word for word in clause if word not in _DENIALS] or ["yes"]
    names = tuple(stem(fold(name)) for name in _NAME.findall(start))
    stems = " ".join(map(stem, affirmed))
    numbers = numbers_in(text, chain.from_iterable(clauses))
    return Facts(numbers, names, tuple(map(stem, denied[:20])), f" {stems} ")
