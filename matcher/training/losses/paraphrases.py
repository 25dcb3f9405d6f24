"""A supervised contrastive loss that pulls together the example questions of one FAQ reply.

A pool compares questions by their sentence embeddings, which the reply loss does not move. Without this loss, training
on an FAQ would not change the pool's answers.
"""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from matcher.data.records import Group, Record
from matcher.models.hybrid import Hybrid
from matcher.models.padding import MASKED_LOGIT
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.augmentation import add_typo
from matcher.training.distillation.targets import TYPO_RATE, sentence_embeddings

_QUESTIONS_PER_REPLY = 5


class Strength(NamedTuple):
    replies_per_step: int
    logit_scale: float
    weight: float
    dropped_words: float  # the share that is left out at random


# A team's own FAQ should be learned well. The starter's questions stand for other FAQs, so it must not memorise them.
OWN_FAQ, OTHER_FAQS = Strength(40, 10.0, 1.0, 0.0), Strength(20, 20.0, 0.08, 0.15)


class ParaphraseLoss:
    def __init__(self, tokenizer: TextTokenizer, faqs: Sequence[Sequence[Sequence[str]]], strength: Strength) -> None:
        """Each FAQ is the example questions of each of its replies."""
        self._tokenizer, self._faqs, self._strength = tokenizer, faqs, strength

    @classmethod
    def of(cls, tokenizer: TextTokenizer, records: Iterable[Record], canned: Collection[str]) -> Self | None:
        """From the one-turn groups that a canned reply answers. None unless two replies have two questions each."""
        questions: dict[str, dict[str, None]] = defaultdict(dict)
        for record in records if canned else ():
            if isinstance(record, Group) and len(record.turns) == 1:
                for text, label in zip(record.candidates, record.required_labels(), strict=True):
                    if label and text in canned:
                        questions[text][record.turns[0].text] = None
        by_reply = [list(texts) for texts in questions.values() if len(texts) > 1]
        return cls(tokenizer, [by_reply], OWN_FAQ) if len(by_reply) > 1 else None

    def loss(self, network: Hybrid, rng: np.random.Generator) -> Tensor:
        """On a sample of one FAQ's replies: each question must be nearest to the others of its own reply."""
        draws, texts, owners = random.Random(int(rng.integers(2**62))), [], []
        faq, strength = draws.choice(self._faqs), self._strength
        for owner, questions in enumerate(draws.sample(faq, min(strength.replies_per_step, len(faq)))):
            for text in draws.sample(questions, min(_QUESTIONS_PER_REPLY, len(questions))):
                kept = " ".join(word for word in text.split() if draws.random() >= strength.dropped_words) or text
                texts.append(add_typo(kept, draws) if draws.random() < TYPO_RATE else kept)
                owners.append(owner)
        vectors = sentence_embeddings(network, self._tokenizer, texts).float()
        same = torch.from_numpy(np.equal.outer(owners, owners)).to(vectors).fill_diagonal_(0)
        found = (strength.logit_scale * vectors @ vectors.T).float().fill_diagonal_(MASKED_LOGIT).log_softmax(dim=1)
        return -strength.weight * ((found * same).sum(dim=1) / same.sum(dim=1)).mean()
