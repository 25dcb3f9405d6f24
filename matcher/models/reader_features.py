"""The reader's first layer, which has no weights: a conversation against its likeliest replies, whole and word by word.

The axes are those of `runtime/pool/faq/inputs.py`. Training works these features out once, and keeps them.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from matcher.runtime.pool.faq.inputs import OWN_FACTS
from matcher.runtime.pool.faq.matching import IS_QUESTION, SCORES, WORD_FACTS
from matcher.runtime.pool.faq.regression import REGRESSION

MATCHES, WORD_MATCHES, PASSAGE_FACTS, WORD_FEATURES = 39, 6, 30, WORD_FACTS - 1
_WITH_LEADS = REGRESSION + 1  # the first scores, for which the lead over the best other reply is a feature too
_NO_RIVAL = -1e4


class Features(NamedTuple):
    matches: Tensor  # [T, MATCHES, R]
    word_matches: Tensor  # [T, W, WORD_MATCHES, R]
    passage_facts: Tensor  # [T, PASSAGE_FACTS]
    word_facts: Tensor  # [T, W, WORD_FEATURES]; the first is 1 for a word, and 0 for padding


class _Stored(NamedTuple):
    """The words of the replies' questions, or of their texts."""

    words: Tensor  # [R, K]
    shares: Tensor  # [R, 1, K], as are the other rows of `WordTable.weights`
    parts: Tensor
    weights: Tensor


def features(
    scores: Tensor,
    shortlist: Tensor,
    passage_facts: Tensor,
    spans: Tensor,
    word_facts: Tensor,
    has_pairs: Tensor,
    said_words: Tensor,
    said_vectors: Tensor,
    said_stems: Tensor,
    stored_vectors: Tensor,
    stored_stems: Tensor,
    question_words: Tensor,
    question_weights: Tensor,
    text_words: Tensor,
    text_weights: Tensor,
) -> Features:
    questions = _Stored(question_words, *question_weights.split([1, 1, 1], dim=1))
    texts = _Stored(text_words, *text_weights.split([1, 1, 1], dim=1))
    # SMN's word similarity matrix, [D, N]. Words with one stem count as the same.
    same = (stored_stems.unsqueeze(1) == said_stems).float()
    similar = torch.maximum(stored_vectors @ said_vectors.T, same)
    by_word = F.embedding(said_words, _explained(similar, same, questions, texts).flatten(1))
    by_word = torch.cat([by_word, has_pairs.float()], dim=2) * word_facts[..., :1]
    word_matches = by_word.reshape(by_word.shape[0], by_word.shape[1], WORD_MATCHES, -1)
    held = F.embedding(said_words, similar.T).amax(dim=1)  # [T, D]
    coverage = _covered(held * held, spans, questions, texts)

    main = scores[:, :_WITH_LEADS]
    best, second = F.pad(main, (0, 1), value=_NO_RIVAL).topk(2).values.split([1, 1], dim=2)
    own_main, own_rest, others = scores.index_select(2, shortlist).split(
        [_WITH_LEADS, IS_QUESTION - _WITH_LEADS, SCORES - IS_QUESTION], dim=1
    )
    leads = own_main - torch.where(own_main == best, second * (second > _NO_RIVAL), best)
    matches = torch.cat([own_main, own_rest, leads, coverage, others], dim=1)

    own_facts, known_share = passage_facts.split([OWN_FACTS - 1, 1], dim=1)
    typical = main.mean(dim=2)  # high in a pool with one narrow subject, or under a weak model
    total = main[:, REGRESSION:].sum(dim=2)
    facts = torch.cat([own_facts, best.flatten(1), typical, total, known_share], dim=1)
    return Features(matches, word_matches, facts, word_facts[..., :WORD_FEATURES])


def _explained(similar: Tensor, same: Tensor, questions: _Stored, texts: _Stored) -> Tensor:
    """[N, 5, R]: how well a reply explains each word of the conversation."""
    best = [F.embedding(own.words, similar).amax(dim=1, keepdim=True) for own in (questions, texts)]
    shares = [own.shares @ F.embedding(own.words, same) for own in (questions, texts)]
    return torch.cat([*best, *shares, (shares[0] > 0).float()], dim=1).permute(2, 1, 0)


def _covered(held: Tensor, spans: Tensor, questions: _Stored, texts: _Stored) -> Tensor:
    """[T, 10, R]: for each span of passages, how much of a reply's key words it holds, and the weightiest it lacks."""
    held = (spans * held).amax(dim=1).T  # [D, 4 × T]
    in_questions, in_texts = (F.embedding(own.words, held) for own in (questions, texts))  # [R, K, 4 × T]
    missing = ((1 - in_questions) * questions.weights.transpose(1, 2)).amax(dim=1, keepdim=True)
    rows = torch.cat([questions.parts @ in_questions, texts.parts @ in_texts, missing], dim=1)
    rows = rows.reshape(rows.shape[0], 12, -1).permute(2, 1, 0)
    return rows[:, [0, 1, 2, 3, 4, 5, 8, 9, 10, 11]]  # a text has only the first two spans
