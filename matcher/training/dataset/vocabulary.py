"""Tokenizers that are learned from the training data. Both kinds fall back to bytes, so no text is unknown.

A tokenizer ships with its model, so no token may reveal what only a few chats contain, such as a card number.
"""

import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from matcher.runtime.text.language import share_of_known_words
from matcher.runtime.text.tokens import TextTokenizer

EMOJI = [
    chr(point)
    for point in chain(range(0x2600, 0x27C0), range(0x1F300, 0x1F6C6), range(0x1F90C, 0x1FA00), range(0x1FA70, 0x1FAF7))
    if unicodedata.category(chr(point)) == "So"
]
_PAD, _CONTINUES = "[PAD]", "##"
_MIN_MESSAGES = 8  # a whole word becomes a token only if this many messages contain it
_MIN_CHATS = 5  # every learned token occurs in at least this many chats
_LONGEST_TOKEN = 32
_MAX_NEW_WORDS = 2000
_MESSAGES_CHECKED = 2000

Chats = Sequence[Sequence[str]]  # the texts of each conversation


def learn_tokenizer(chats: Chats, size: int) -> str:
    """Byte-level BPE. Words end at spaces, punctuation and each Chinese character."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFKC(), normalizers.BertNormalizer(lowercase=True, strip_accents=False)]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.BertPreTokenizer(), pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=[_PAD],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        max_token_length=_LONGEST_TOKEN,
        show_progress=False,
    )
    tokenizer.train_from_iterator(chain.from_iterable(chats), trainer)
    return _without_rare_tokens(tokenizer, chats)


def learn_word_tokenizer(chats: Chats, teacher_words: Sequence[str], size: int) -> str:
    """WordPiece with whole words: the data's, then a teacher's, which cover the subjects that the data lacks.

    It drops the accents of Latin, Greek and Cyrillic letters, and keeps the vowel signs of other scripts.
    """
    tokenizer = Tokenizer(models.WordPiece())
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.NFKD(),
            normalizers.Replace(Regex("[\u0300-\u036f\ufe0f]"), ""),
            normalizers.Replace("’", "'"),
            normalizers.NFC(),
            normalizers.BertNormalizer(lowercase=True, strip_accents=False),
        ]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.BertPreTokenizer(),
            # Each symbol stands alone, and a word is cut before it is too long for WordPiece.
            pre_tokenizers.Split(Regex(r"\p{So}|\P{So}{1,24}"), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.Sequence([decoders.Replace(_CONTINUES, ""), decoders.ByteLevel()])
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    words = [*_frequent_words(tokenizer, chats), *_split(tokenizer, " ".join(teacher_words))]
    starts = Counter(word[:length] for word in words for length in (2, 3))
    rests = Counter(
        word[start : start + n] for word in words for n in (2, 3, 4) for start in range(1, len(word) - n + 1)
    )
    tokens = chain(
        [_PAD, *alphabet, *(_CONTINUES + byte for byte in alphabet)],
        _split(tokenizer, " ".join(EMOJI))[: size // 16],
        (start for start, _ in starts.most_common(size // 32)),
        (_CONTINUES + rest for rest, _ in rests.most_common(size // 16)),
        words,
    )
    kept = islice(dict.fromkeys(tokens), max(size, 1 + 2 * len(alphabet)))
    tokenizer.model = models.WordPiece({token: number for number, token in enumerate(kept)}, unk_token=_PAD)
    return tokenizer.to_str()


def add_frequent_words(definition: str, chats: Chats) -> tuple[str, list[list[int]]]:
    """A word tokenizer with a token for each frequent word that it lacks, and the ids that those words had before."""
    tokenizer, config = Tokenizer.from_str(definition), json.loads(definition)
    if config["model"]["type"] != "WordPiece":
        return definition, []
    vocabulary = config["model"]["vocab"]
    new_words = [word for word in _frequent_words(tokenizer, chats) if word not in vocabulary and not word.isdigit()]
    new_words = new_words[:_MAX_NEW_WORDS]
    vocabulary |= {word: len(vocabulary) + number for number, word in enumerate(new_words)}
    return json.dumps(config), [[token.id for token in tokenizer.model.tokenize(word)] for word in new_words]


def known_share(tokenizer: TextTokenizer, chats: Chats) -> float:
    """`share_of_known_words`, on a sample of the chats' messages."""
    texts = list(chain.from_iterable(chats))
    return share_of_known_words(tokenizer, texts[:: 1 + len(texts) // _MESSAGES_CHECKED])


def _frequent_words(tokenizer: Tokenizer, chats: Chats) -> list[str]:
    words_of = {
        text: tuple(dict.fromkeys(_split(tokenizer, text))) for text in dict.fromkeys(chain.from_iterable(chats))
    }
    in_messages = Counter(chain.from_iterable(words_of.values()))
    in_chats = Counter(word for texts in chats for word in set().union(*map(words_of.__getitem__, texts)))
    frequent = (word for word, count in in_messages.most_common() if count >= _MIN_MESSAGES)
    return [word for word in frequent if in_chats[word] >= _MIN_CHATS]


def _without_rare_tokens(tokenizer: Tokenizer, chats: Chats) -> str:
    """A BPE tokenizer's definition, without the merges that too few chats contain. No kept merge needs them."""
    definition = json.loads(tokenizer.to_str())
    model = definition["model"]
    containing: dict[str, set[int]] = {"".join(merge): set() for merge in model["merges"]}
    for word, own in _chats_by_word(tokenizer, chats).items():
        for start in range(len(word)):
            for end in range(start + 2, min(start + _LONGEST_TOKEN, len(word)) + 1):
                found = containing.get(word[start:end])
                if found is not None and len(found) < _MIN_CHATS:
                    found |= own
    rare = {token for token, found in containing.items() if len(found) < _MIN_CHATS}
    kept = sorted(model["vocab"].keys() - rare, key=model["vocab"].get)
    model["vocab"] = {token: number for number, token in enumerate(kept)}
    model["merges"] = [merge for merge in model["merges"] if "".join(merge) not in rare]
    return Tokenizer.from_str(json.dumps(definition)).to_str()


def _chats_by_word(tokenizer: Tokenizer, chats: Chats) -> dict[str, set[int]]:
    """For each word, the first few chats that contain it."""
    containing: dict[str, set[int]] = defaultdict(set)
    for number, texts in enumerate(chats):
        for word in set(_split(tokenizer, " ".join(texts))):
            if len(containing[word]) < _MIN_CHATS:
                containing[word].add(number)
    return containing


def _split(tokenizer: Tokenizer, text: str) -> list[str]:
    return [word for word, _ in tokenizer.pre_tokenizer.pre_tokenize_str(tokenizer.normalizer.normalize_str(text))]
