"""A long text gives the ids that tokenizing all of it would, at the cost of its two ends."""

import random
import string
from functools import cache
from pathlib import Path

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from matcher.runtime.folder import STARTER, TOKENIZER
from matcher.runtime.text.tokens import TextTokenizer
from tests.chats import sentences

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1" / "hybrid"
PROSE = " ".join(sentences(300))
SIZE = 10_001
LETTERS = "".join(random.Random(0).choices(string.ascii_lowercase, k=SIZE))
LONG_TEXTS = {
    "prose": (PROSE * 9)[:SIZE],
    "lines": (PROSE * 9)[:SIZE].replace(" ", "\n"),
    "accents": "Cafe\u0301 d’été, 12345 € " * (SIZE // 20),
    "chinese": "请给我退款，谢谢。" * (SIZE // 9),
    "ligature": "\ufdfa" * SIZE,
    "emoji": "🙂" * SIZE,
    "one letter": "x" * SIZE,
    "one word": LETTERS,
    "a run after prose": PROSE[:3001] + " " + "e" * SIZE,
    "words among blanks": "hello" + " " * SIZE + "refund" + "\n" * SIZE + "please",
    "half a surrogate pair": "caf\ud83d " * (SIZE // 5),
}
KINDS = ["starter", "format 1", "wordpiece", "split wordpiece", "unigram"]


@cache
def definition(kind):
    if kind in ("starter", "format 1"):
        return ((STARTER if kind == "starter" else FORMAT_1) / TOKENIZER).read_text(encoding="utf-8")
    options = {"vocab_size": 400, "special_tokens": ["[PAD]", "[UNK]"], "show_progress": False}
    if kind == "unigram":
        tokenizer, trainer = Tokenizer(models.Unigram()), trainers.UnigramTrainer(unk_token="[UNK]", **options)
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        tokenizer, trainer = Tokenizer(models.WordPiece(unk_token="[UNK]")), trainers.WordPieceTrainer(**options)
        steps = [pre_tokenizers.Split(Regex(r"\d|.{1,24}"), "isolated"), pre_tokenizers.ByteLevel(use_regex=False)]
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.BertPreTokenizer(), *(steps if kind == "split wordpiece" else [])]
        )
    tokenizer.train_from_iterator([PROSE, LETTERS[:90], "请给我退款 \ufdfa 🙂"], trainer)
    return tokenizer.to_str()


@cache
def whole(kind):
    tokenizer = Tokenizer.from_str(definition(kind))
    tokenizer.encode_special_tokens = True
    return tokenizer


def expected(kind, text, max_tokens=50):
    ids = whole(kind).encode(text.encode("utf-8", "replace").decode(), add_special_tokens=False).ids
    cut, head = len(ids) > max_tokens, max_tokens // 2
    return (ids[:head] + ids[head - max_tokens :] if cut else ids), cut


class Counting:
    """Stands in for the library's tokenizer, and counts the characters that it is given."""

    def __init__(self, tokenizer):
        self.tokenizer, self.characters = tokenizer, 0

    def encode(self, text, **options):
        self.characters += len(text)
        return self.tokenizer.encode(text, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_long_texts_give_the_ids_of_the_whole(kind):
    tokenizer = TextTokenizer(definition(kind), 50)
    for name, text in LONG_TEXTS.items():
        text = text[:2001] if name == "ligature" else text  # each is 18 characters to the whole text's tokenizer
        ids, cut = tokenizer.ids(text)
        assert (ids, cut) == expected(kind, text), name
        assert len(tokenizer.spellings(text)) == len(ids), name


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_tokens", [1, 7, 50])
def test_mixed_texts_give_the_ids_of_the_whole(kind, max_tokens):
    tokenizer, chance = TextTokenizer(definition(kind), max_tokens), random.Random(max_tokens)
    sources = [*LONG_TEXTS.values(), "\0" * 400, "\u200b" * 400, "a.b/" * 100, " " * 400]
    for _ in range(15):
        parts = [chance.choice(sources)[: chance.choice([3, 40, 99, 101, 150, 400])] for _ in range(12)]
        text = " ".join(parts)
        assert tokenizer.ids(text) == expected(kind, text, max_tokens), ascii(text)


@pytest.mark.parametrize("name", LONG_TEXTS)
def test_ten_times_the_text_is_no_more_work(name):
    tokenizer, work = TextTokenizer(definition("starter"), 50), []
    text = LONG_TEXTS[name]
    for longer in (text, text[:5000] + text[5000:10_000] * 18 + text[10_000:]):
        tokenizer._tokenizer = counting = Counting(whole("starter"))
        tokenizer.ids(longer)
        work.append(counting.characters)
    assert 0 < work[1] <= work[0] + 500 < 5000
