"""The two pretrained models that the tagger learns from. What they give is kept, since they take most of the time."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from matcher.runtime.text.messages import Turn
from matcher.training.hardware.bfloat16 import has_native_bfloat16
from matcher.training.tagger.lexicon import Lexicon, build_lexicon
from matcher.training.tagger.marked import MarkedChat, Message, Part
from matcher.training.tagger.public import mark_people

logger = logging.getLogger(__name__)

WORD_TEACHER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NAME_TEACHER = "dslim/bert-base-NER"
LEXICON, PUBLIC = "lexicon.npz", "public.json"


def lexicon_in(work: Path) -> Lexicon:
    if not (work / LEXICON).exists():
        from sentence_transformers import SentenceTransformer
        from transformers import AutoTokenizer

        encoder, cased = SentenceTransformer(WORD_TEACHER, device="cpu"), AutoTokenizer.from_pretrained(NAME_TEACHER)

        def encode(words: list[str]) -> np.ndarray:
            vectors = encoder.encode(words, batch_size=512, normalize_embeddings=True, convert_to_tensor=True)
            return vectors.float().numpy()

        logger.info("Making the lexicon")
        with _half_precision():
            lexicon = build_lexicon(encode, lambda words: [len(cased.tokenize(word)) for word in words])
        lexicon.save(work / LEXICON)
    return Lexicon.load(work / LEXICON)


def public_in(work: Path, chats: Sequence[Sequence[Turn]]) -> list[MarkedChat]:
    if not (work / PUBLIC).exists():
        logger.info("Marking the names in %d chats", len(chats))
        (work / PUBLIC).write_text(json.dumps(mark_people(chats, _find_people)))
    stored = json.loads((work / PUBLIC).read_bytes())
    return [[Message(speaker, [Part(*part) for part in parts]) for speaker, parts in chat] for chat in stored]


def _find_people(texts: list[str]) -> Iterator[list[tuple[int, int]]]:
    from transformers import pipeline

    tag: Any = pipeline("token-classification", NAME_TEACHER, aggregation_strategy="first", device="cpu")
    known = tag.tokenizer.get_vocab()

    def may_hold_a_name(text: str) -> bool:
        """Not if the tokenizer knows each word in lower case, and only the first has a capital."""
        words = re.findall("[A-Za-z]{2,}", text)
        return any(word.lower() not in known for word in words) or any(map(str.istitle, words[1:]))

    chosen = list(filter(may_hold_a_name, texts))
    with _half_precision():
        found = dict(zip(chosen, tag(chosen, batch_size=32), strict=True))
    for text in texts:
        yield [(int(one["start"]), int(one["end"])) for one in found.get(text, []) if one["entity_group"] == "PER"]


def _half_precision() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=has_native_bfloat16(torch.device("cpu")))
