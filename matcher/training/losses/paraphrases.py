"""Teaching the encoder which of an FAQ's questions ask the same.

A pool compares questions by their meanings, which the reply loss does not move. Without this loss, training on an FAQ
would leave the pool's answers as they were.
"""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import torch
from torch import Tensor

from matcher.data.records import Group, Record
from matcher.models.hybrid import Hybrid
from matcher.models.masking import NEVER
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.augmentation import mistype
from matcher.training.distillation.targets import MISTYPED, meanings_of

_REPLIES_IN_A_STEP, _QUESTIONS_OF_EACH = 40, 5
_SHARPNESS = 10.0


class SameQuestions:
    def __init__(self, tokenizer: TextTokenizer, by_reply: list[list[str]]) -> None:
        self._tokenizer, self._by_reply = tokenizer, by_reply

    @classmethod
    def of(cls, tokenizer: TextTokenizer, records: Iterable[Record], canned: Collection[str]) -> "SameQuestions | None":
        """From the lone messages that a canned text is right for. None unless two replies have two questions each."""
        questions: dict[str, dict[str, None]] = defaultdict(dict)
        for record in records if canned else ():
            if isinstance(record, Group) and len(record.turns) == 1:
                for text, label in zip(record.candidates, record.required_labels(), strict=True):
                    if label and text in canned:
                        questions[text][record.turns[0].text] = None
        by_reply = [list(texts) for texts in questions.values() if len(texts) > 1]
        return cls(tokenizer, by_reply) if len(by_reply) > 1 else None

    def loss(self, network: Hybrid, rng: np.random.Generator) -> Tensor:
        """Among some replies' questions, each must find the others of its own reply."""
        draws, texts, owners = random.Random(int(rng.integers(2**62))), [], []
        for owner, questions in enumerate(draws.sample(self._by_reply, min(_REPLIES_IN_A_STEP, len(self._by_reply)))):
            for text in draws.sample(questions, min(_QUESTIONS_OF_EACH, len(questions))):
                texts.append(mistype(text, draws) if draws.random() < MISTYPED else text)
                owners.append(owner)
        vectors = meanings_of(network, self._tokenizer, texts).float()
        same = torch.from_numpy(np.equal.outer(owners, owners)).to(vectors).fill_diagonal_(0)
        found = (_SHARPNESS * vectors @ vectors.T).float().fill_diagonal_(NEVER).log_softmax(dim=1)
        return -((found * same).sum(dim=1) / same.sum(dim=1)).mean()
