"""The small model of `starter-multilingual`. It compares spellings alone, and so treats every language alike.

It is never trained, since the chats are English: a new hybrid's scores are those of tf-idf, with a penalty for repeats.
"""

import json

import torch
from tokenizers import Tokenizer, normalizers

from matcher.models.encoders import EMBEDDING_STD
from matcher.models.hybrid import Hybrid, zero
from matcher.models.registry import new_config

_PIECES, _EMBEDDING_SIZE = 48_000, 48
_UNSEEN_SURPRISE = 13.0  # the minus log probability from which a piece counts as one that was never seen


def lexical_hybrid(encoder_tokenizer: str) -> tuple[Hybrid, str]:
    """The network and its tokenizer, which has each letter and the commonest pieces of a Unigram tokenizer."""
    definition = json.loads(encoder_tokenizer)
    specials = definition["model"]["unk_id"] + 1
    pieces = [(piece, score) for piece, score in definition["model"]["vocab"] if piece == piece.lower()]
    kept = pieces[:specials] + sorted(pieces[specials:], key=lambda entry: (len(entry[0]) > 1, -entry[1]))
    kept = [(piece, round(score, 2)) for piece, score in kept[:_PIECES]]
    definition["model"]["vocab"] = kept
    tokenizer = Tokenizer.from_str(json.dumps(definition | {"added_tokens": [], "post_processor": None}))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()])

    network = Hybrid(new_config(vocabulary_size=len(kept), embedding_size=_EMBEDDING_SIZE))
    with torch.no_grad():
        network.word_embeddings().sign_().mul_(EMBEDDING_STD)  # random signs take a bit each in the wheel
    zero(network.as_reply, network.as_context)
    network.set_idf(torch.tensor([min(1.0, (score / _UNSEEN_SURPRISE) ** 2) for _, score in kept]))
    return network, tokenizer.to_str()
