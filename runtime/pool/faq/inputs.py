"""The reader's inputs: each passage of a conversation against each of the likeliest replies, whole and word by word.

R is the number of those replies, T of passages, and W of a passage's words.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...text.messages import USER
from ...text.sentences import is_question
from ...threads.products import product
from .lexicon import UNKNOWN
from .matching import COSINE, OVERLAP, REGRESSION, SPELLING, TEXT_COSINE, Faq
from .passages import Passage

SHORTLIST = 12
MATCHES, WORD_MATCHES, PASSAGE_FACTS, WORD_FACTS = 39, 6, 30, 7  # the sizes of the last axes
IS_LAST_TURN, HAS_SENTENCES, IS_NEGATED = 1, 5, 8  # places among the facts of a passage
_WITH_LEADS = REGRESSION + 1  # the first scores, for which the lead over the best other reply is an input too


class Inputs(NamedTuple):
    matches: np.ndarray  # [R, T, MATCHES]
    word_matches: np.ndarray  # [R, T, W, WORD_MATCHES]
    passage_facts: np.ndarray  # [T, PASSAGE_FACTS]
    word_facts: np.ndarray  # [T, W, WORD_FACTS]; the first is 1 for a word, and 0 for padding
    word_rows: np.ndarray  # [T, W], in the lexicon


def rank_replies(passages: Sequence[Passage]) -> np.ndarray:
    """All the replies, roughly in order of likelihood. It only has to get the right one into the shortlist."""
    scores = np.array([passage.match.scores for passage in passages])
    rough = scores[:, REGRESSION] + (scores[:, COSINE] + scores[:, OVERLAP] + scores[:, SPELLING]) / 3
    rough += scores[:, TEXT_COSINE] / 6
    age = np.array([passages[-1].turn - passage.turn for passage in passages])
    recent = rough * 0.9 ** age[:, None]
    return np.argsort(-(recent.max(axis=0) + recent.mean(axis=0) + rough[age == 0].max(axis=0)), kind="stable")


def build_inputs(faq: Faq, passages: Sequence[Passage], shortlist: np.ndarray) -> Inputs:
    scores = np.array([passage.match.scores for passage in passages])  # [T, scores, all replies]
    best, second = _two_best(scores[:, :_WITH_LEADS])
    own = scores[:, :, shortlist]
    leads = own[:, :_WITH_LEADS] - np.where(own[:, :_WITH_LEADS] == best[..., None], second[..., None], best[..., None])

    lengths = np.array([len(passage.match.words.rows) for passage in passages])
    is_word = np.arange(lengths.max()) < lengths[:, None]
    by_word, coverage = _match_words(faq, passages, shortlist, lengths)
    word_matches = np.zeros((len(shortlist), *is_word.shape, WORD_MATCHES), np.float32)
    word_matches[:, is_word] = by_word

    reply_facts = np.broadcast_to(
        faq.reply_facts[shortlist].T, (len(passages), faq.reply_facts.shape[1], len(shortlist))
    )
    parts = [own, leads, coverage, _agreement(faq, passages, shortlist), reply_facts]
    matches = np.concatenate(parts, axis=1, dtype=np.float32).transpose(2, 0, 1)

    word_rows, word_facts = np.zeros(is_word.shape, np.int64), np.zeros((*is_word.shape, WORD_FACTS), np.float32)
    word_rows[is_word] = np.concatenate([passage.match.words.rows for passage in passages])
    word_facts[..., 0], word_facts[..., 1] = is_word, word_rows != UNKNOWN
    word_facts[is_word, 2] = np.concatenate([passage.match.words.rarity for passage in passages])
    word_facts[is_word, 3:] = np.concatenate([passage.match.word_facts for passage in passages])
    typical = scores[:, :_WITH_LEADS].mean(axis=2)  # high in a pool with one narrow subject, or under a weak model
    totals = scores[:, REGRESSION].sum(axis=1, keepdims=True)
    known_share = word_facts[..., 1].sum(axis=1, keepdims=True) / lengths[:, None]
    passage_facts = np.concatenate(
        [_facts(faq, passages), best, typical, totals, known_share], axis=1, dtype=np.float32
    )
    return Inputs(matches, word_matches, passage_facts, word_facts, word_rows)


def _two_best(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if scores.shape[-1] == 1:
        return scores[..., 0], np.zeros_like(scores[..., 0])
    top = np.partition(scores, -2, axis=-1)
    return top[..., -1], top[..., -2]


def _match_words(
    faq: Faq, passages: Sequence[Passage], shortlist: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """SMN's word similarity matrix, reduced along each axis.

    The first result, [R, words, WORD_MATCHES], says how well a reply explains each word of the conversation. The
    second, [T, 10, R], says how much of a reply's key words the passages hold.
    """
    answers = [faq.answers[place] for place in shortlist.tolist()]
    said, stored = [passage.match.words for passage in passages], [answer.words for answer in answers]
    # A reply's words are two runs of rows: those of its questions, and those of its text.
    sizes = [size for one in answers for size in (one.question_words, len(one.shares) - one.question_words)]
    runs, starts = np.cumsum([0, *sizes[:-1]]), lengths.cumsum() - lengths

    def joined(words: Sequence, field: str) -> np.ndarray:
        return np.concatenate([getattr(one, field) for one in words])

    # Words recur, among the replies and in a conversation, so each pair of different ones is compared once.
    stored_rows, stored_places = _distinct(joined(stored, "rows"), joined(stored, "stems"))
    said_rows, said_places = _distinct(joined(said, "rows"), joined(said, "stems"))
    same = joined(stored, "stems")[stored_rows, None] == joined(said, "stems")[said_rows]
    similar = product(joined(stored, "vectors")[stored_rows], joined(said, "vectors")[said_rows].T)
    similar, same = np.maximum(similar, same)[stored_places], same[stored_places]
    best = np.maximum.reduceat(similar, runs)[:, said_places]
    shares = np.maximum.reduceat(same * np.sqrt(joined(answers, "shares"))[:, None], runs)[:, said_places]
    said_pairs = joined(said, "pairs")
    pairs = [one.pairs.take(one.pairs.searchsorted(said_pairs), mode="clip") == said_pairs for one in answers]
    by_word = np.stack([best[::2], best[1::2], shares[::2], shares[1::2], shares[::2] > 0, pairs], axis=2)

    weights = np.concatenate([faq.key_weights[place] for place in shortlist.tolist()])
    by_said = np.ascontiguousarray(similar.T)
    held = np.square([by_said[places].max(axis=0) for places in np.split(said_places, starts[1:])])  # [T, stored words]
    is_users = np.array([[passage.speaker == USER] for passage in passages])
    so_far, by_user_so_far = np.maximum.accumulate(held), np.maximum.accumulate(held * is_users)
    from_here = np.maximum.accumulate(held[::-1])[::-1]
    weighted = np.stack([held, so_far, by_user_so_far, from_here], axis=1) * weights
    covered = np.add.reduceat(weighted, runs, axis=2) / np.add.reduceat(weights, runs).clip(1e-6)
    missing = np.maximum.reduceat(weights - weighted, runs, axis=2)[..., ::2]  # the weightiest word that is not held
    return by_word, np.concatenate([covered[..., ::2], covered[:, :2, 1::2], missing], axis=1)


def _distinct(rows: np.ndarray, stems: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of one of each word, and for every word which of those it is. An unknown word is like no other."""
    names = np.where(rows == UNKNOWN, -1 - np.arange(len(rows)), stems ^ rows)
    _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
    return firsts, places


def _agreement(faq: Faq, passages: Sequence[Passage], shortlist: np.ndarray) -> np.ndarray:
    """[T, 6, R]: what vectors miss. Negation and numbers are compared with a reply's nearest question."""
    places = shortlist.tolist()
    found: list[bool] = []
    answers = [faq.answers[place] for place in places]
    for passage in passages:
        said = passage.match.wording
        asking, numbers = faq.by_question.get(said.plain, ()), set(said.numbers)
        for place, answer, nearest in zip(places, answers, passage.match.nearest[shortlist].tolist(), strict=True):
            stored = answer.wordings[nearest]
            shares_a_number = not numbers.isdisjoint(stored.numbers)
            found += (
                place in asking,
                said.plain == answer.wordings[-1].plain,
                said.negated and not stored.negated,
                stored.negated and not said.negated,
                shares_a_number,
                bool(numbers and stored.numbers) and not shares_a_number,
            )
    return np.frombuffer(bytes(found), bool).reshape(len(passages), len(places), -1).transpose(0, 2, 1)


def _facts(faq: Faq, passages: Sequence[Passage]) -> np.ndarray:
    """[T, 16]: of each passage alone, and beside its neighbours."""
    facts, last = [], passages[-1].turn
    vectors = np.array([passage.match.vector for passage in passages])
    cosines = (vectors @ vectors.T).tolist()
    for place, (turn, speaker, text, kind, match) in enumerate(passages):
        has_sentences = kind == "message" and place + 1 < len(passages) and passages[place + 1].turn == turn
        facts.append(
            (
                speaker == USER,
                turn == last,
                1 / (1 + last - turn),
                kind == "sentence",
                kind == "joined",
                has_sentences,
                is_question(text),
                np.log1p(len(match.wording.plain)) / 4,
                match.wording.negated,
                cosines[place][place] > 0,  # whether the model can read it
                min(match.tokens_per_word, 4) / 2,
                cosines[place][place - 1] if place else 0,
                cosines[place][-1],
                match.wording.plain in faq.by_question,
                1 / len(faq.answers) ** 0.5,
                faq.has_transformer,
            )
        )
    return np.array(facts, np.float32)
