"""The reader as ONNX graphs: the whole for a pool, and its first layer alone for drawing examples."""

import torch
from torch import Tensor
from torch.nn import functional as F

from matcher.export.stages import Stage
from matcher.export.tracing import trace
from matcher.models.reader import WORD_SCALE, Reader
from matcher.models.reader_features import WORD_FEATURES, Features, features
from matcher.runtime.folder import InputShapes
from matcher.runtime.pool.faq.inputs import OWN_FACTS, Inputs
from matcher.runtime.pool.faq.matching import SCORES, WORD_FACTS
from matcher.runtime.pool.faq.network import OUTPUTS

_SIZES = {"passages": 3, "spans": 4 * 3}
_TYPES = {"has_pairs": torch.bool} | dict.fromkeys(
    ("shortlist", "said_words", "said_stems", "stored_stems", "question_words", "text_words"), torch.int64
)


def reader_graph(network: Reader) -> bytes:
    def read(*values: Tensor) -> tuple[Tensor, Tensor]:
        inputs = dict(zip(Inputs._fields, values, strict=True))
        lengths = inputs["word_facts"][..., WORD_FEATURES:] * WORD_SCALE
        return network(features(*values), F.embedding(inputs["said_words"], inputs["said_vectors"]) * lengths)

    return trace(network, Stage("reader", read, input_shapes(network), OUTPUTS, _SIZES, _TYPES)).SerializeToString()


def features_graph(network: Reader) -> bytes:
    outputs = [f"all_{name}" for name in Features._fields]  # two of them are named like inputs
    return trace(
        network, Stage("features", features, input_shapes(network), outputs, _SIZES, _TYPES)
    ).SerializeToString()


def input_shapes(network: Reader) -> InputShapes:
    size = network.word.in_features
    return {
        "scores": ["passages", SCORES, "all_replies"],
        "shortlist": ["replies"],
        "passage_facts": ["passages", OWN_FACTS],
        "spans": ["spans", "passages", 1],
        "word_facts": ["passages", "words", WORD_FACTS],
        "has_pairs": ["passages", "words", "replies"],
        "said_words": ["passages", "words"],
        "said_vectors": ["said", size],
        "said_stems": ["said"],
        "stored_vectors": ["stored", size],
        "stored_stems": ["stored"],
        "question_words": ["replies", "in_questions"],
        "question_weights": ["replies", 3, "in_questions"],
        "text_words": ["replies", "in_texts"],
        "text_weights": ["replies", 3, "in_texts"],
    }
