"""What the starter's teacher reads besides chats: the words and sentences of subjects that the chats lack."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import wordfreq

from matcher.runtime.text.sentences import SENTENCE_END
from matcher.training.dataset.augmentation import sample_messages
from matcher.training.distillation.teacher import ExtraTexts
from matcher.training.reader.sources import read_public, read_written
from matcher.training.recipe.corpora import PublicData

_WORDS, _CHINESE_CHARACTERS = 44_000, 2500
_TECHNICAL_WEIGHT = 0.25  # of a word's frequency in Debian's descriptions, beside its everyday frequency
_GLOSSES, _EXAMPLES, _DESCRIPTIONS = 70_000, 35_000, 130_000
_QUESTION_COPIES = 2  # each gets other words
_SPLICES = 900  # for each subject
_WORD = re.compile(r"[a-z]{2,}")


def extra_texts(data: PublicData, written: Path, scale: float) -> ExtraTexts:
    """`written` is the repository's `recipes` folder. `scale` multiplies every count."""
    descriptions = list(dict.fromkeys(_debian_sentences(data.debian)))
    glosses, examples = _wordnet(data.wordnet)
    faqs = [*map(read_public, data.faqs), *map(read_written, sorted(written.glob("reader/faqs/*.jsonl")))]
    paraphrases = [
        [line.split(" | ") for line in path.read_text(encoding="utf-8").splitlines()]
        for path in sorted(written.glob("starter/questions/*.txt"))
    ]
    subjects = [[text for topic in faq.topics for text in (*topic.questions, *topic.from_text)] for faq in faqs]
    subjects += [list(chain(*subject)) for subject in paraphrases]
    questions = [*chain(*subjects), *(text for faq in faqs for text in faq.unanswered)]
    answers = [text for faq in faqs for topic in faq.topics for text in SENTENCE_END.split(topic.text)]

    def sample(texts: list[str], count: int | None = None) -> list[str]:
        return sample_messages(texts, round(scale * (count or len(texts))))

    questions = sample(questions)
    texts = [*questions, *sample(answers), *sample(_splices(subjects))]
    texts += [*sample(glosses, _GLOSSES), *sample(examples, _EXAMPLES), *sample(descriptions, _DESCRIPTIONS)]
    return ExtraTexts(
        words=_commonest_words(descriptions)[: round(scale * _WORDS)],
        symbols=_chinese_characters()[: round(scale * _CHINESE_CHARACTERS)],
        texts=texts,
        frames=questions * _QUESTION_COPIES,
        paraphrases=paraphrases,
    )


def _splices(subjects: list[list[str]]) -> list[str]:
    """The start of one question with the end of another on its subject: new texts that differ only in their details."""
    rng, spliced = random.Random(0), []
    for questions in subjects:
        for _ in range(_SPLICES):
            first, second = rng.choice(questions).split(), rng.choice(questions).split()
            spliced.append(" ".join(first[: rng.randint(2, 9)] + second[-rng.randint(2, 9) :]))
    return spliced


def _commonest_words(technical: list[str]) -> list[str]:
    """A word that wordfreq lacks is most often a package's name."""
    counts = Counter(word for text in technical for word in set(_WORD.findall(text.lower())))
    weight = _TECHNICAL_WEIGHT / counts.total()
    everyday = {word: share for word, share in wordfreq.get_frequency_dict("en").items() if _WORD.fullmatch(word)}
    return sorted(everyday, key=lambda word: -everyday[word] - weight * counts[word])


def _chinese_characters() -> list[str]:
    """With a token each, a message's characters fit its length, and overlap as words do."""
    shares: Counter[str] = Counter()
    for word, share in wordfreq.get_frequency_dict("zh", "small").items():
        shares.update({character: share for character in word if "\u4e00" <= character <= "\u9fff"})
    return [character for character, _ in shares.most_common()]


def _debian_sentences(path: Path) -> Iterator[str]:
    """Each package has a line of summary, and then indented paragraphs that lines of one full stop divide."""
    for entry in path.read_text(encoding="utf-8").split("\n\n"):
        summary, _, body = entry.partition("Description-en: ")[2].partition("\n")
        yield summary
        for paragraph in body.split("\n .\n"):
            yield from SENTENCE_END.split(" ".join(paragraph.split()))


def _wordnet(paths: list[Path]) -> tuple[list[str], list[str]]:
    """Each word with its definition, and the example sentences."""
    glosses, examples = [], []
    for path in paths:
        for line in path.read_text(encoding="utf-8").splitlines():
            fields, _, gloss = line.partition(" | ")
            if gloss:
                word = fields.split()[4].partition("(")[0].replace("_", " ")
                glosses.append(f"{word}: {gloss.partition(';')[0].strip()}")
                examples += re.findall(r'"([^"]+)"', gloss)
    return glosses, examples
