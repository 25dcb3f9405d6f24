"""What an English message says that its sender does not want.

To a model, "I don't want to cancel" is about cancelling. A plain "not" proves nothing: "I can't cancel" asks for it.
"""

import re
from typing import NamedTuple

from ...text.terms import stem
from ...text.tfidf import clip
from ...text.wording import plain_words

_CLAUSE_END = re.compile(r"[.,;:!?]+| [-\u2013\u2014] | but |(?= (?:i )?(?:just|only) )", re.IGNORECASE)
_REFUSAL = re.compile(
    r"(?:\bnot (?:want|wish|need|mean|intend|like|trying|asking|looking) (?:you )?(?:to|(?:for )?(?:a|an|any))"
    r"|\bnot wanna|\bno need (?:to|for an?)|\brather not|^(?:please )?do not(?! (?:want|need|know|have|see|think)\b))"
    r" (?:be |get |have |an? )*(\w{3,})"
)
# Not to want a thing any more is to ask for its end.
_ANY_MORE = re.compile(r"\bany ?(?:more|longer)\b")


class Refusal(NamedTuple):
    stems: tuple[str, ...]  # of the words for what is refused
    rest: str  # the message's other clauses

    def refuses(self, text: str) -> bool:
        """Whether a text asks for what is refused."""
        if not self.stems:
            return False
        words, own = set(map(stem, plain_words(text))), read_refusal(text).stems
        return any(one in words and one not in own for one in self.stems)


def read_refusal(text: str) -> Refusal:
    stems, rest = [], []
    for clause in _CLAUSE_END.split(clip(text)):
        plain = " ".join(plain_words(clause))
        if (found := _REFUSAL.search(plain)) and not _ANY_MORE.search(plain):
            stems.append(stem(found[1]))
        elif plain:
            rest.append(clause.strip())
    return Refusal(tuple(stems), ", ".join(rest))
