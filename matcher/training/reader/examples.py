"""The reader's training examples: the runtime's own inputs, for random pools and conversations."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from onnxruntime import InferenceSession

from matcher.runtime.pool.conversation import cleaned
from matcher.runtime.pool.faq.answers import Answer
from matcher.runtime.pool.faq.encoding import Encoder
from matcher.runtime.pool.faq.inputs import SHORTLIST, build_inputs, rank_replies
from matcher.runtime.pool.faq.lexicon import Lexicon
from matcher.runtime.pool.faq.matching import Faq
from matcher.runtime.pool.faq.passages import MOST_TURNS, read_passages
from matcher.runtime.text.messages import Turn
from matcher.runtime.text.tokens import pad_ids
from matcher.training.reader.conversations import Composer
from matcher.training.reader.encoders import Cipher, Multilingual, UnspacedCipher, Weakened
from matcher.training.reader.pools import add_yes_and_no, draw_pool
from matcher.training.reader.sources import Phrases, Source, invent_products

_CONVERSATIONS_PER_REPLY, _FEWEST, _MOST = 5, 40, 200  # with one pool
_WRITTEN, _PRODUCTS = 0.5, 0.17  # shares of the pools; the others are public


class Example(NamedTuple):
    features: list[np.ndarray]  # as in `Features`
    word_rows: np.ndarray  # [passages, words], in the lexicon
    right: np.ndarray  # [SHORTLIST + 1]: whether each reply is right; the last is silence
    shape: str


@dataclass
class Material:
    public: list[Source]
    written: list[Source]
    phrases: Phrases
    lexicon: Lexicon
    favours_rare: bool = False  # whether refusals, and a yes or no to a question, come far more often than in life

    @cached_property
    def plain_words(self) -> list[str]:
        """Neither grammar nor rare: what products are named after."""
        return [
            word for word, rarity in zip(self.lexicon.words, self.lexicon.rarity, strict=True) if 0.28 < rarity < 0.6
        ]


def make_examples(
    material: Material, models: Sequence[Encoder], features: InferenceSession, seed: int
) -> list[Example]:
    """The conversations with one random pool. The models stand for the three starters; most pools have the first."""
    rng = random.Random(seed)
    source = _draw_source(material, rng)
    others = [other for other in material.public + material.written if other is not source]
    texts = [topic.text for topic in rng.choice(material.written).topics] + [f"Answer {n}" for n in range(20)]
    pool = draw_pool(source, material.phrases, texts, rng)
    off_topic = [rng.choice(rng.choice(rng.choice(others).topics).questions) for _ in range(40)]
    composer = Composer(pool, material.phrases, off_topic, rng)
    if material.favours_rare and rng.random() < 0.5:
        add_yes_and_no(pool, material.phrases, rng)
        composer.shapes |= {composer.refused: 45, composer.asked_a_fact: 30, composer.asked_to_go_on: 8}
    count = min(_MOST, max(_FEWEST, _CONVERSATIONS_PER_REPLY * len(pool.stored)))
    conversations = [
        composer.compose() for _ in range(_MOST if pool.conversations and not source.is_written else count)
    ]

    encoder, translate = _draw_encoder(models, rng)
    ids, answers = list(pool.stored), []
    for id in ids:
        *questions, text = map(translate, (*pool.stored[id], pool.texts[id]))
        answers.append(Answer(text, questions, encoder.vectors([*questions, text]), material.lexicon))
    faq, examples = Faq(answers, encoder, material.lexicon), []
    translated = [
        cleaned([Turn(speaker, translate(text)) for speaker, text in turns[-MOST_TURNS:]])
        for turns, _, _ in conversations
    ]
    encoder.vectors([turn.text for turns in translated for turn in turns])  # far quicker in one batch
    for turns, (_, right, shape) in zip(translated, conversations, strict=True):
        passages = read_passages(faq, turns)
        shortlist = rank_replies(passages)[:SHORTLIST].tolist()
        is_right = np.zeros(SHORTLIST + 1, bool)
        is_right[: len(shortlist)] = [ids[place] in right for place in shortlist]
        is_right[-1] = None in right or not is_right.any()
        inputs = build_inputs(faq, passages, shortlist)
        values = [part.astype(np.float16) for part in features.run(None, inputs._asdict())]
        rows = pad_ids([[word.row for word in one.match.words] for one in passages], inputs.said_words.shape[1])
        examples.append(Example(values, rows, is_right, shape))
    return examples


def _draw_source(material: Material, rng: random.Random) -> Source:
    if material.favours_rare and rng.random() < 0.3:
        return invent_products(material.phrases, material.plain_words, rng)
    kind = rng.random()
    if kind < _WRITTEN or not material.public:
        return rng.choice(material.written)
    if kind < _WRITTEN + _PRODUCTS:
        return invent_products(material.phrases, material.plain_words, rng)
    # A set with more replies has more to teach, up to a point.
    return rng.choices(material.public, [min(len(source.topics), 60) for source in material.public])[0]


def _draw_encoder(models: Sequence[Encoder], rng: random.Random) -> tuple[Encoder, Callable[[str], str]]:
    """A model, and what puts a text into the pool's language."""
    kind, (starter, large, multilingual) = rng.random(), models
    if kind < 0.05:
        return Weakened(starter, 0, rng), str
    if kind < 0.11:
        return Weakened(starter, rng.choice([16, 32, 64, 128]), rng), str
    if kind < 0.19:
        cipher = Cipher(rng)
        choices: list[Encoder] = [starter, starter, Weakened(starter, 0, rng), Multilingual(starter, cipher, 1.25)]
        return rng.choice(choices), cipher.write
    if kind < 0.26:
        language = Cipher(rng) if rng.random() < 0.6 else UnspacedCipher(rng)
        return Multilingual(multilingual, language), language.write
    return large if kind < 0.35 else starter, str
