"""Initial word embeddings: word2vec learned on the data, a file of word vectors, or a pretrained encoder's."""

import gzip
import io
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from matcher.models.encoders import EMBEDDING_STD, GruEncoder
from matcher.models.network import Network
from matcher.runtime.errors import InputError
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.corpus import Corpus
from matcher.training.encoders.pretrained import load_pretrained

logger = logging.getLogger(__name__)

_FILE_ENDINGS = (".txt", ".vec", ".bin", ".gz")
_MAX_WORDS = 500_000  # such files list the commonest words first


def initialize_embeddings(network: Network, source: str, tokenizer: TextTokenizer, corpus: Corpus, seed: int) -> None:
    encoder = next((module for module in network.modules() if isinstance(module, GruEncoder)), None)
    if encoder is None:
        raise InputError(f"{network.config.arch} has no embeddings to start; drop --embeddings")
    spellings = [tokenizer.spell(token).strip() for token in range(tokenizer.vocabulary_size)]
    if source == "word2vec":
        found = _learn_word2vec(corpus, encoder.embedding_size, seed)
    elif Path(source).is_file() or source.lower().endswith(_FILE_ENDINGS):
        vectors = read_word_vectors(Path(source))
        found = {token: vectors[word] for token, word in enumerate(spellings) if word in vectors}
    else:
        found = dict(enumerate(load_pretrained(source, 4).vectors(spellings).numpy()))
    if len(found) < 2:
        raise InputError(f"{source} has vectors for {len(found)} of the data's words; is it for another language?")
    counts = np.bincount(corpus.tokens, minlength=len(spellings))
    share = counts[list(found)].sum() / counts.sum()
    logger.info("embeddings cover %d of %d tokens, and %.1f%% of the text", len(found), len(spellings), 100 * share)
    table = _fitted(torch.from_numpy(np.array(list(found.values()), np.float32)), encoder.embedding_size)
    with torch.no_grad():
        encoder.embedding.weight[list(found), : table.shape[1]] = table


def read_word_vectors(path: Path) -> dict[str, np.ndarray]:
    """GloVe text, `.vec` or word2vec binary, by lower-case word."""
    from gensim.models import KeyedVectors

    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            lines = io.BufferedReader(file, 2**16).peek(2**16).split(b"\n", 2)
        fields = lines[0].split()
        has_header = len(fields) == 2 and all(field.isdigit() for field in fields)
        binary = has_header and (len(lines[1].split()) != int(fields[1]) + 1 or not lines[1].split()[-1].isascii())
        vectors = KeyedVectors.load_word2vec_format(
            str(path.resolve()), binary=binary, no_header=not has_header, limit=_MAX_WORDS, unicode_errors="replace"
        )
    except (OSError, ValueError, EOFError, IndexError, TypeError) as error:
        raise InputError(
            f"cannot read word vectors from {path} ({str(error)[:200]}); give GloVe text, .vec or word2vec binary"
        ) from None
    rarest_first = zip(reversed(vectors.index_to_key), vectors.vectors[::-1], strict=True)
    return {word.lower().lstrip("\ufeff"): vector for word, vector in rarest_first if word}


def _learn_word2vec(corpus: Corpus, size: int, seed: int) -> dict[int, np.ndarray]:
    from gensim.models import Word2Vec

    class Sentences:
        def __iter__(self) -> Iterator[list[str]]:
            for start, end in zip(corpus.offsets[:-1], corpus.offsets[1:], strict=True):
                yield list(map(str, corpus.tokens[start:end].tolist()))

    # One worker, so that a seed gives one result.
    vectors = Word2Vec(Sentences(), vector_size=size, min_count=1, seed=seed % 2**32, workers=1).wv
    return {int(token): vectors[token] for token in vectors.index_to_key}


def _fitted(vectors: torch.Tensor, size: int) -> torch.Tensor:
    """Centred, reduced by PCA if too wide, and scaled like random embeddings."""
    vectors = vectors - vectors.mean(dim=0)
    if vectors.shape[1] > size:
        vectors = vectors @ torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -size:]
    return torch.nn.functional.normalize(vectors, dim=1) * EMBEDDING_STD * vectors.shape[1] ** 0.5
