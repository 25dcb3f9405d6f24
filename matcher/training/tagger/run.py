"""One training of the tagger of customers' details."""

import random
from pathlib import Path

from matcher.runtime.errors import InputError
from matcher.runtime.masking.tokens import Vocabulary
from matcher.training.tagger import fitting, public, teachers
from matcher.training.tagger.examples import Material, draw_epoch
from matcher.training.tagger.marked import read_multidogo, read_written
from matcher.training.tagger.planting import with_doubts
from matcher.training.tagger.swapping import Supply


def train_tagger(
    corpora: list[Path],
    details: Path,
    recipes: Path,
    work: Path,
    out: Path,
    *,
    epochs: int,
    seed: int = 0,
    without: str | None = None,
) -> None:
    """Train on ordinary chats, on MultiDoGO's marked ones less the subject `without`, and on the written ones."""
    rng = random.Random(0)
    subjects = read_multidogo(details)
    if without is not None and without not in subjects:
        raise InputError(f"{details} has no subject {without!r}; choose one of {', '.join(subjects)}")
    real = [chat for subject, chats in subjects.items() if subject != without for chat in chats]
    written = [chat for path in sorted(recipes.glob("tagger/train/*.txt")) for chat in read_written(path)]
    if not written:
        raise InputError(f"{recipes} has no chats in tagger/train; give the repository's recipes folder")
    ordinary = [chat for path in corpora for chat in public.sample_corpus(path, rng)]
    ordinary += [chat for path in sorted(recipes.glob("reader/faqs/*.jsonl")) for chat in public.faq_chats(path, rng)]

    work.mkdir(parents=True, exist_ok=True)
    lexicon = teachers.lexicon_in(work)
    supply = Supply(written, lexicon, size=len(written) // 2 + 4, seed=seed)
    real, marked = with_doubts(real, supply), teachers.public_in(work, ordinary)
    material = Material(written, real, marked, supply, Vocabulary(lexicon.words))
    network = fitting.fit(material, lexicon, epochs, seed)
    fitting.save(network, lexicon, draw_epoch(material, rng)[0].inputs, out)
