"""Batches of examples. This needs no PyTorch, so that many processes can draw them."""

import random
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from matcher.runtime.graphs.sessions import small_session
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool.faq.encoding import ModelEncoder
from matcher.runtime.pool.faq.inputs import SHORTLIST
from matcher.training.reader.encoders import Remembering
from matcher.training.reader.examples import Example, Material, make_examples


class Batch(NamedTuple):
    """Examples with the same number of passages, padded to the same replies and words."""

    matches: np.ndarray
    word_matches: np.ndarray
    passage_facts: np.ndarray
    word_facts: np.ndarray
    word_rows: np.ndarray
    is_reply: np.ndarray
    right: np.ndarray


def draw_batches(
    models: tuple[str, ...], features: bytes, batch_size: int, material: Material, seeds: range
) -> list[Batch]:
    """`features` is the graph of the reader's first layer."""
    session = small_session(features)
    examples = [example for seed in seeds for example in make_examples(material, _encoders(models), session, seed)]
    return make_batches(examples, batch_size, random.Random(seeds[0]))


@cache
def _encoders(models: tuple[str, ...]) -> list[Remembering]:
    return [Remembering(ModelEncoder(engine_of(Matcher.load(name, device="cpu", threads=1)))) for name in models]


def make_batches(examples: Sequence[Example], size: int, rng: random.Random) -> list[Batch]:
    by_shape = defaultdict(list)
    for example in rng.sample(examples, len(examples)):
        passages, words = example.word_rows.shape
        by_shape[passages, words > 12].append(example)
    groups = [same[start : start + size] for same in by_shape.values() for start in range(0, len(same), size)]
    return [_padded(group) for group in groups]


def _padded(examples: Sequence[Example]) -> Batch:
    columns = [*zip(*((*example.features, example.word_rows) for example in examples), strict=True)]
    columns.append(tuple(np.ones(example.features[0].shape[-1], np.float16) for example in examples))
    arrays = []
    for number, column in enumerate(columns):
        shape = np.max([array.shape for array in column], axis=0)
        if number in (0, 1, 5):  # their last axis is the replies
            shape[-1] = SHORTLIST
        padded = np.zeros((len(column), *shape), column[0].dtype)
        for row, array in zip(padded, column, strict=True):
            row[tuple(map(slice, array.shape))] = array
        arrays.append(padded)
    return Batch._make([*arrays, np.array([example.right for example in examples])])
