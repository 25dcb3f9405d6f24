"""A pretrained sentence encoder whose vectors the small encoder learns."""

import hashlib
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from matcher.runtime.errors import ModelError
from matcher.runtime.outputs import open_output
from matcher.training.hardware.bfloat16 import has_native_bfloat16

logger = logging.getLogger(__name__)

_TEXTS_BETWEEN_SAVES = 50_000
_MAX_TOKENS = 64


class ExtraTexts(NamedTuple):
    """What a teacher reads besides the training data. The starter's recipe gives it."""

    words: Sequence[str] = ()  # the commonest first; they join the vocabulary
    symbols: Sequence[str] = ()  # they join it too, though the teacher may not know them
    texts: Sequence[str] = ()
    frames: Sequence[str] = ()  # they are read with most of their words swapped for others
    paraphrases: Sequence[Sequence[Sequence[str]]] = ()  # by subject, sets of questions that ask the same


class Teacher:
    """Vectors are kept in the file `cache`, so a run that is resumed does not compute them again."""

    def __init__(self, name: str, cache: Path, device: str, extra: ExtraTexts | None = None) -> None:
        from sentence_transformers import SentenceTransformer

        try:
            self._model = SentenceTransformer(name, device=device)
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise ModelError(f"cannot load the teacher {name!r} ({cause}); check its name or folder") from None
        self._model.max_seq_length = min(self._model.max_seq_length, _MAX_TOKENS)
        if has_native_bfloat16(torch.device(device)):
            self._model.to(torch.bfloat16)  # three times as fast, and its vectors keep a cosine of 0.99
        self._name, self._cache, self.extra = name, cache, extra or ExtraTexts()
        self._known: dict[int, np.ndarray] = {}
        if cache.exists():
            with np.load(cache) as saved:
                self._known = dict(zip(saved["keys"].tolist(), saved["vectors"], strict=True))

    @cached_property
    def words(self) -> list[str]:
        """The extra words and the whole words of its vocabulary, the commonest first."""
        tokenizer = self._model.tokenizer
        spellings = (tokenizer.decode([token]).strip().lower() for token in range(len(tokenizer)))
        own = (word for word in spellings if word.isalpha() and len(word) > 2)
        return list(dict.fromkeys([*self.extra.words, *own]))

    def can_read(self, texts: Sequence[str]) -> list[bool]:
        """Most encoders read every emoji, and many scripts, as one unknown token."""
        tokenizer = self._model.tokenizer
        return [text.isascii() or tokenizer.unk_token not in tokenizer.tokenize(text) for text in texts]

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors [texts, width], in fp16."""
        keys = [self._key(text) for text in texts]
        missing = list({key: text for key, text in zip(keys, texts, strict=True) if key not in self._known}.items())
        for start in range(0, len(missing), _TEXTS_BETWEEN_SAVES):
            logger.info("the teacher has read %d of %d texts", start, len(missing))
            new_keys, new_texts = zip(*missing[start : start + _TEXTS_BETWEEN_SAVES], strict=True)
            vectors = self._model.encode(
                list(new_texts), batch_size=128, normalize_embeddings=True, show_progress_bar=False
            )
            self._known.update(zip(new_keys, vectors.astype(np.float16), strict=True))
            self._save()
        return np.array([self._known[key] for key in keys])

    def _key(self, text: str) -> int:
        return int.from_bytes(hashlib.blake2b(f"{self._name}\0{text}".encode(), digest_size=8).digest())

    def _save(self) -> None:
        keys, vectors = np.array(list(self._known), np.uint64), np.array(list(self._known.values()))
        with open_output(self._cache) as file:
            np.savez(file, keys=keys, vectors=vectors)
