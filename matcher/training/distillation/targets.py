"""Target sentence embeddings: a teacher's or, so that fine-tuning does not forget, the network's own."""

import random
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from matcher.models.encoders import EMBEDDING_STD
from matcher.models.hybrid import Hybrid
from matcher.models.padding import unit
from matcher.runtime.errors import InputError
from matcher.runtime.text.tokens import TextTokenizer, pad_ids
from matcher.training.dataset.augmentation import add_typo, sample_messages, swap_content_words
from matcher.training.dataset.vocabulary import EMOJI
from matcher.training.distillation.teacher import Teacher

_MESSAGES, _MESSAGES_PER_FILE, _SELF_MESSAGES = 130_000, 25_000, 6000
_TEACHER_TEXTS_PER_STEP, _SELF_TEXTS_PER_STEP = 160, 48
TYPO_RATE = 0.3
_BLOCK, _TEXTS_PER_CLUSTER = 16, 200
_DIFFERENCES_WEIGHT, _ORDER_WEIGHT, _LOGIT_SCALE = 2.0, 0.1, 20.0
# The letters of Greek, Cyrillic, Hebrew, Arabic, Devanagari, Bengali, Tamil, Thai, kana, Chinese and Korean.
_SCRIPTS = (
    *((0x3B1, 0x3C9), (0x430, 0x44F), (0x5D0, 0x5EA), (0x627, 0x63A), (0x905, 0x94C), (0x995, 0x9A8), (0xB85, 0xBCC)),
    *((0xE01, 0xE3A), (0x3041, 0x30F6), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3)),
)


class EmbeddingTargets:
    """Texts with the vectors that they should get.

    Similar texts form blocks, and the blocks are sorted by length, so a batch needs little padding.
    """

    def __init__(self, tokenizer: TextTokenizer, texts: Sequence[str], vectors: np.ndarray, per_step: int) -> None:
        self.per_step = per_step  # how many of them each step of the main loop uses
        order = _blocks(vectors, np.array([len(tokenizer.ids(text)[0]) for text in texts])).ravel()
        self._tokenizer, self._texts, self._vectors = tokenizer, [texts[row] for row in order], vectors[order]

    def __len__(self) -> int:
        return len(self._texts)

    def loss(self, network: Hybrid, first: int, count: int, rng: np.random.Generator) -> Tensor:
        """The loss on about `count` texts from `first` on. Some get a typo, and keep the clean text's target."""
        rows = slice(first - first % _BLOCK, (first + count) // _BLOCK * _BLOCK)
        typo_rng = random.Random(int(rng.integers(2**62)))
        texts = [add_typo(text, typo_rng) if typo_rng.random() < TYPO_RATE else text for text in self._texts[rows]]
        found = sentence_embeddings(network, self._tokenizer, texts).float()
        wanted = torch.from_numpy(self._vectors[rows]).to(found)
        # The cosine alone rewards getting the topic right, but a pool must tell questions on one topic apart.
        differences = _distance(_from_block_mean(found), _from_block_mean(wanted))
        order = F.cross_entropy(_LOGIT_SCALE * found @ wanted.T, (_LOGIT_SCALE * wanted @ wanted.T).softmax(dim=1))
        return _distance(found, wanted) + _DIFFERENCES_WEIGHT * differences + _ORDER_WEIGHT * order


def teacher_texts(teacher: Teacher, files: Sequence[Iterable[str]], tokenizer: TextTokenizer) -> list[str]:
    """The vocabulary's words, the extra texts, and some messages of each file: as they are and with other words."""
    words = [word for word in teacher.words if len(tokenizer.ids(word)[0]) == 1]
    texts = words + [emoji for emoji in EMOJI if len(tokenizer.ids(emoji)[0]) == 1]
    per_file = min(_MESSAGES_PER_FILE, _MESSAGES // len(files))
    messages = [text for file in files for text in sample_messages(file, per_file)]
    frames = [*messages, *teacher.extra.frames]
    texts += [*messages, *teacher.extra.texts, *swap_content_words(frames, words, teacher.vectors(words))]
    texts = list(dict.fromkeys(texts))
    return list(compress(texts, teacher.can_read(list(map(_name_symbols, texts)))))


def teacher_targets(
    teacher: Teacher, files: Sequence[Iterable[str]], network: Hybrid, tokenizer: TextTokenizer, is_new: bool
) -> EmbeddingTargets:
    """The teacher's vectors of `teacher_texts`, after PCA. With `is_new`, it also sets the word embeddings."""
    texts = teacher_texts(teacher, files, tokenizer)
    vectors = teacher.vectors(list(map(_name_symbols, texts)))
    if vectors.shape[1] < network.vector_size:
        raise InputError(f"the teacher's vectors have {vectors.shape[1]} numbers; lower --embedding-size to that")
    spread = torch.from_numpy(vectors[:: 1 + len(vectors) // 100_000]).float()
    mean, axes = spread.mean(dim=0), _principal_components(spread, network.vector_size)

    def project(wide: np.ndarray) -> np.ndarray:
        chunks = (unit((chunk.float() - mean) @ axes).half() for chunk in torch.from_numpy(wide).split(50_000))
        return torch.cat(list(chunks)).numpy()

    if is_new:
        spellings = {token: tokenizer.spell(token) for token in range(1, tokenizer.vocabulary_size)}
        whole = {token: _name_symbols(text) for token, text in spellings.items() if "\ufffd" not in text}
        whole = dict(compress(whole.items(), teacher.can_read(list(whole.values()))))
        table = torch.from_numpy(project(teacher.vectors(list(whole.values())))).float()
        with torch.no_grad():
            network.word_embeddings()[list(whole)] = table * EMBEDDING_STD * network.vector_size**0.5
    foreign_texts, foreign_vectors = _other_scripts(len(texts) // 50, network.vector_size)
    return EmbeddingTargets(
        tokenizer, texts + foreign_texts, np.concatenate([project(vectors), foreign_vectors]), _TEACHER_TEXTS_PER_STEP
    )


def self_targets(network: Hybrid, tokenizer: TextTokenizer, messages: Iterable[str]) -> EmbeddingTargets:
    """The vectors that the network gives now, to the data's messages and to ones with any other words."""
    sample = sample_messages(messages, _SELF_MESSAGES) or ["hello"]
    spellings = enumerate(map(tokenizer.spell, range(tokenizer.vocabulary_size)))
    words = {word: token for token, word in spellings if len(word) > 4 and word.isalpha()} or {"hello": 0}
    embeddings = network.word_embeddings().detach()[list(words.values())].cpu().numpy()
    texts = sorted(sample + swap_content_words(sample, list(words), embeddings), key=len)
    network.eval()
    with torch.no_grad():
        batches = [sentence_embeddings(network, tokenizer, texts[row : row + 256]) for row in range(0, len(texts), 256)]
    return EmbeddingTargets(tokenizer, texts, torch.cat(batches).cpu().numpy(), _SELF_TEXTS_PER_STEP)


def sentence_embeddings(network: Hybrid, tokenizer: TextTokenizer, texts: Sequence[str]) -> Tensor:
    rows = [tokenizer.ids(text)[0] for text in texts]
    ids = torch.from_numpy(pad_ids(rows, max(1, *map(len, rows)))).to(network.blend.device)
    tokens = network.encoder(ids)
    return network.topic(ids, tokens, tokens.pooled())


def _blocks(vectors: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Rows [blocks, _BLOCK]. A block's texts are in one cluster, and of about one length."""
    rng = np.random.default_rng(0)
    centres = vectors[rng.integers(len(vectors), size=1 + len(vectors) // _TEXTS_PER_CLUSTER)].astype(np.float32)
    clusters = [(chunk @ centres.T).argmax(axis=1) for chunk in np.array_split(vectors, 1 + len(vectors) // 10_000)]
    bands = np.digitize(lengths, (3, 13, 22))
    order = np.lexsort((rng.random(len(vectors)), np.concatenate(clusters), bands))
    blocks = rng.permutation(np.resize(order, (-(-len(order) // _BLOCK), _BLOCK)))
    return blocks[np.argsort(lengths[blocks].max(axis=1) // 4, kind="stable")]


def _from_block_mean(vectors: Tensor) -> Tensor:
    blocks = vectors.unflatten(0, (-1, _BLOCK))
    # A text that is nearly its block's mean has no direction from it to learn.
    return F.normalize(blocks - blocks.mean(dim=1, keepdim=True), dim=2, eps=0.2).flatten(0, 1)


def _distance(found: Tensor, wanted: Tensor) -> Tensor:
    """For unit vectors, the mean of 1 − cosine."""
    return (found - wanted).square().sum(dim=1).mean() / 2


def _name_symbols(text: str) -> str:
    """A teacher reads every emoji as the unknown token, but knows the words of their names."""
    if text.isascii():
        return text
    return "".join(f" {unicodedata.name(c).lower()} " if unicodedata.category(c) == "So" else c for c in text)


def _principal_components(vectors: Tensor, count: int) -> Tensor:
    """Principal components [width, count], with signs that are the same on every machine."""
    axes = torch.linalg.eigh(torch.cov(vectors.T.double())).eigenvectors[:, -count:]
    return (axes * axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()).float()


def _other_scripts(count: int, size: int) -> tuple[list[str], np.ndarray]:
    """Random words in other scripts, with random vectors by their letters, so that such texts stay apart.

    A letter's vector follows its last byte, since the first ones are those of its whole script.
    """
    rng = np.random.default_rng(0)
    by_byte, texts, vectors = rng.normal(size=(64, size)), [], np.empty((count, size), np.float16)
    for row in range(count):
        first, last = _SCRIPTS[row % len(_SCRIPTS)]
        points = rng.integers(first, last + 1, rng.integers(1, 9))
        texts.append("".join(map(chr, points)))
        vector = by_byte[points % 64].sum(axis=0)
        vectors[row] = vector / np.linalg.norm(vector)
    return texts, vectors
