"""Masking: the share of marked words that it leaves, the share of other words that it keeps, and its time."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.questions import read_lines
from matcher.cli.output import print_table
from matcher.runtime.masking import mask_chats
from matcher.runtime.masking.tagger import FOLDER, Tagger
from matcher.runtime.text.messages import USER, Turn
from matcher.runtime.text.tfidf import UNSPACED
from matcher.training.tagger.marked import MarkedChat, Message, Part, read_multidogo, read_written

Masker = Callable[[list[list[Turn]]], list[list[str]]]

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_PLACEHOLDER = re.compile(r"\{\w+\}")
# Presidio's kinds that are no customer's detail here, and would only cost it other words.
_NOT_DETAILS = ("DATE_TIME", "NRP", "ORGANIZATION")


def matcher_masker(weights: Path) -> Masker:
    tagger = Tagger(weights)
    return lambda chats: [[turn.text for turn in turns] for turns in mask_chats(chats, tagger=tagger)]


def presidio_masker() -> Masker:
    """With its default model, en_core_web_lg. It reads each message alone, and masks at any score."""
    import tldextract
    from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine

    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())  # or it would download a list, inside the timing
    engine = AnalyzerEngine()
    kinds = [kind for kind in engine.get_supported_entities("en") if kind not in _NOT_DETAILS]

    def mask(chats: list[list[Turn]]) -> list[list[str]]:
        texts = [turn.text for turns in chats for turn in turns]
        results = BatchAnalyzerEngine(engine).analyze_iterator(texts, "en", batch_size=256, entities=kinds)
        masked = (
            "".join(" " if any(one.start <= at < one.end for one in found) else text[at] for at in range(len(text)))
            for text, found in zip(texts, results, strict=True)
        )
        return [[next(masked) for _ in turns] for turns in chats]

    return mask


def read_sets(path: Path) -> Iterator[tuple[str, list[MarkedChat]]]:
    if path.is_dir():
        questions = [text for reply in read_lines(path / "replies.jsonl") for text in reply["questions"]]
        yield path.name, [[Message(USER, [Part(text)])] for text in questions]
    elif path.suffix == ".txt":
        yield path.stem, read_written(path)
    else:
        subjects = read_multidogo(path)
        yield from subjects.items()
        yield "all subjects", [chat for chats in subjects.values() for chat in chats]


def count(chats: Sequence[MarkedChat], masked: Sequence[Sequence[str]]) -> Counter[str]:
    """A word that stands in a message both as a detail and not counts as the detail only if too many are left."""
    counts: Counter[str] = Counter()
    for chat, texts in zip(chats, masked, strict=True):
        for message, text in zip(chat, texts, strict=True):
            marked, other = (
                Counter(word for part in message.parts if part.is_detail == side for word in _WORD.findall(part.text))
                for side in (True, False)
            )
            shown = Counter(_WORD.findall(_PLACEHOLDER.sub(" ", text)))
            counts.update(marked=marked.total(), left=((shown - other) & marked).total())
            counts.update(other=other.total(), kept=(shown & other).total())
    return counts


def main(
    sets: Annotated[list[Path], typer.Argument(help="MultiDoGO's chats, written ones, or folders of an FAQ")],
    weights: Annotated[Path, typer.Option(help="Of the tagger")] = FOLDER,
    presidio: Annotated[bool, typer.Option(help="Also run presidio-analyzer, with spaCy's en_core_web_lg")] = False,
) -> None:
    maskers = {"matcher": matcher_masker(weights)} | ({"Presidio": presidio_masker()} if presidio else {})
    rows = []
    for name, chats in (found for path in sets for found in read_sets(path)):
        for masker_name, mask in maskers.items():
            turns, started = [[message.turn for message in chat] for chat in chats], time.process_time()
            masked = mask(turns)
            milliseconds, counts = 1000 * (time.process_time() - started) / len(chats), count(chats, masked)
            left = counts["left"] / counts["marked"] if counts["marked"] else None
            rows.append((name, masker_name, counts["marked"], left, counts["kept"] / counts["other"], milliseconds))
    print_table(("set", "masker", "marked words", "left", "other words kept", "CPU ms a chat"), rows)


if __name__ == "__main__":
    typer.run(main)
