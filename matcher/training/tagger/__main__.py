"""`python -m matcher.training.tagger CHATS…` trains the tagger of customers' details."""

import logging
import random
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from matcher.runtime.masking.tagger import FOLDER
from matcher.runtime.masking.tokens import Vocabulary
from matcher.training.tagger import fitting, public, teachers
from matcher.training.tagger.examples import Material, draw_epoch
from matcher.training.tagger.marked import read_multidogo, read_written
from matcher.training.tagger.planting import with_doubts
from matcher.training.tagger.swapping import Supply


def main(
    corpora: Annotated[list[Path], Argument(help="Files of ordinary chats")],
    details: Annotated[Path, Option(help="MultiDoGO's chats, with their marked words")],
    without: Annotated[str | None, Option(help="Leave this subject of those out, to measure on it")] = None,
    recipes: Annotated[Path, Option(help="The folder of tagger/train and reader/faqs")] = Path("recipes"),
    work: Annotated[Path, Option(help="Keeps what the teachers gave; delete it for other corpora")] = Path(
        "build/tagger"
    ),
    out: Path = FOLDER,
    epochs: int = 75,
    seed: int = 0,
) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("matcher.training").setLevel(logging.INFO)
    started, rng = time.monotonic(), random.Random(0)
    subjects = read_multidogo(details)
    if without is not None and without not in subjects:
        raise typer.BadParameter(f"{details} has the subjects {', '.join(subjects)}", param_hint="--without")
    real = [chat for subject, chats in subjects.items() if subject != without for chat in chats]
    written = [chat for path in sorted(recipes.glob("tagger/train/*.txt")) for chat in read_written(path)]
    if not written:
        raise typer.BadParameter(f"{recipes} has no chats in tagger/train", param_hint="--recipes")
    ordinary = [chat for path in corpora for chat in public.sample_corpus(path, rng)]
    ordinary += [chat for path in sorted(recipes.glob("reader/faqs/*.jsonl")) for chat in public.faq_chats(path, rng)]

    work.mkdir(parents=True, exist_ok=True)
    lexicon = teachers.lexicon_in(work)
    supply = Supply(written, lexicon, size=len(written) // 2 + 4, seed=seed)
    real, marked = with_doubts(real, supply), teachers.public_in(work, ordinary)
    material = Material(written, real, marked, supply, Vocabulary(lexicon.words))
    network = fitting.fit(material, lexicon, epochs, seed)
    fitting.save(network, lexicon, draw_epoch(material, rng)[0].inputs, out)
    weights = sum(weight.numel() for weight in network.parameters())
    print(f"Wrote a tagger of {weights:,} weights to {out}, in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    typer.run(main)
