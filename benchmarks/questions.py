"""Canned replies with example questions: accuracy and silence, the default weights, and time at scale.

A SET is a folder with `replies.jsonl`, and `{"messages", "reply"}` lines in `valid.jsonl.gz` and `test.jsonl.gz`.
"""

import gzip
import json
import random
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import typer

from matcher import Matcher, Pool
from matcher.runtime.matcher import engine_of
from matcher.runtime.pool.calibration import question_case
from matcher.runtime.pool.faq import Question
from matcher.runtime.pool.faq import weights as question_weights
from matcher.runtime.pool.faq.ridge import Search, find_matches
from matcher.runtime.pool.faq.scorer import QUESTION_SIGNALS
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.softmax import fit_weights
from matcher.runtime.pool.store import EVERY_REPLY

app = typer.Typer(add_completion=False, help=__doc__)

# The pools that the weights are fitted on: replies (None is most), questions for each, and how many such pools.
_TRIAL_POOLS = [(None, 10, 4), (None, 3, 1), (20, 10, 1), (20, 4, 1), (5, 5, 1), (5, 2, 1), (3, 1, 1)]
_ASKED = 150  # of each such pool
_OFF_TOPIC, _UNANSWERED = 0.2, 0.35  # shares of those: on another subject, and on this one with no reply in the pool


def read_lines(path: Path) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def _stored_questions(folder: Path) -> list[tuple[str, str]]:
    """Each example question, with its reply's id."""
    return [(text, reply["id"]) for reply in read_lines(folder / "replies.jsonl") for text in reply["questions"]]


def _shapes(path: Path) -> dict[str, list[dict[str, Any]]]:
    """The lines of each shape of conversation; none if the set has no such file."""
    shapes = defaultdict(list)
    for line in read_lines(path) if path.exists() else ():
        shapes[line["shape"]].append(line)
    return shapes


@contextmanager
def _pool(matcher: Matcher, replies: list[dict[str, Any]]) -> Iterator[Pool]:
    with tempfile.TemporaryDirectory() as folder, Pool.open(Path(folder, "pool.db"), matcher) as pool:
        pool.add(replies)
        yield pool


@app.command()
def accuracy(sets: list[Path], model: str | None = None, split: str = "test", every: int = 1) -> None:
    """The first reply's accuracy, and what thresholds of 0.5 and 0.8 let through. --every N takes each Nth line."""
    matcher = Matcher.load(model, threads=1)
    for folder in sets:
        lines = read_lines(folder / f"{split}.jsonl.gz")[::every]
        with _pool(matcher, read_lines(folder / "replies.jsonl")) as pool:
            first = [pool.reply(line["messages"], top_k=1)[0] for line in lines]
            known = np.array([line["reply"] is not None for line in lines])
            right = np.array([reply.id == line["reply"] for reply, line in zip(first, lines, strict=True)])
            chance = np.array([reply.probability for reply in first])
            without = [
                bool(pool.reply(line["messages"], top_k=1, min_probability=0.5, exclude_ids=[line["reply"]]))
                for line in lines[::5]
                if line["reply"]
            ]
            print(
                f"{folder.name}: right {right[known].mean():.3f}; at 0.5, answers {(chance[known] >= 0.5).mean():.3f}, "
                f"strangers {(chance[~known] >= 0.5).mean():.3f}, without the right reply {np.mean(without):.3f}; "
                f"of {(chance >= 0.8).sum()} given 0.8, right {right[chance >= 0.8].mean():.3f}"
            )
            if shapes := _shapes(folder / f"{split}-shapes.jsonl.gz"):
                for shape, lines in shapes.items():
                    found = [pool.reply(line["messages"], top_k=1)[0].id == line["reply"] for line in lines[::every]]
                    print(f"  {shape} {np.mean(found):.3f}", end="")
                print()


@app.command()
def peers(sets: list[Path], encoder: str = "sentence-transformers/all-MiniLM-L6-v2", every: int = 1) -> None:
    """A sentence encoder with the nearest question, and with logistic regression, which is SetFit's head."""
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    model = SentenceTransformer(encoder, device="cpu")
    for folder in sets:
        stored = _stored_questions(folder)
        asked = [(line["messages"][-1], line["reply"]) for line in read_lines(folder / "test.jsonl.gz")[::every]]
        asked = [(text, id) for text, id in asked if id is not None]
        known, new = (model.encode([text for text, _ in pairs], normalize_embeddings=True) for pairs in (stored, asked))
        ids, right = (np.array([id for _, id in pairs]) for pairs in (stored, asked))
        nearest = ids[(new @ known.T).argmax(axis=1)]
        learned = LogisticRegression(C=30, max_iter=1000).fit(known, ids).predict(new)
        print(f"{folder.name}: nearest {(nearest == right).mean():.3f}, regression {(learned == right).mean():.3f}")


@app.command()
def nearest(folder: Path, model: str | None = None) -> None:
    """The model's vectors of meaning alone: how often the nearest example question has the right reply."""
    stored, shapes = _stored_questions(folder), _shapes(folder / "test-shapes.jsonl.gz")
    kinds = {"test": read_lines(folder / "test.jsonl.gz")}
    kinds |= {shape: shapes[shape] for shape in ("plain", "mistyped") if shape in shapes}
    with Matcher.load(model) as matcher:
        engine = engine_of(matcher)
        known = engine.vectors([text for text, _ in stored], "turn")
        for kind, lines in kinds.items():
            asked = [line for line in lines if line["reply"] is not None]
            texts = [engine.read_turns(line["messages"])[-1].text for line in asked]
            places = (engine.vectors(texts, "turn") @ known.T).argmax(axis=1)
            right = [stored[place][1] == line["reply"] for place, line in zip(places, asked, strict=True)]
            print(f"{kind}: {np.mean(right):.3f} of {len(right)}")


@app.command()
def fit(sets: list[Path], model: str | None = None, spelling: bool = False) -> None:
    """Fit the default weights for this kind of model, or for none with --spelling, and rewrite their file."""
    matcher, rng, cases = Matcher.load(model, threads=1), random.Random(0), defaultdict(list)
    for folder in sets:
        replies, lines = read_lines(folder / "replies.jsonl"), read_lines(folder / "valid.jsonl.gz")
        for size, questions, pools in _TRIAL_POOLS:
            for _ in range(pools):
                chosen = rng.sample(replies, size or len(replies) * 3 // 4)
                ids = {reply["id"] for reply in chosen}
                groups = defaultdict(list)
                for line in lines:
                    groups[line["reply"] and line["reply"] in ids].append(line)
                shares = {None: _OFF_TOPIC, False: _UNANSWERED, True: 1 - _OFF_TOPIC - _UNANSWERED}
                asked = [
                    line for key, share in shares.items() for line in rng.choices(groups[key], k=int(share * _ASKED))
                ]
                fewer = [reply | {"questions": rng.sample(reply["questions"], questions)} for reply in chosen]
                with _pool(matcher, fewer) as pool, backend_of(pool).viewing() as view:
                    view = replace(view, revision=replace(view.revision, index=None)) if spelling else view
                    search = Search(view, Request(()), EVERY_REPLY)
                    for line in asked:
                        found = find_matches(search, Question.read(view, line["messages"][-1]))
                        cases[found.question.compared].append(question_case(found, line["reply"]))
    compared = max(cases, key=lambda name: len(cases[name]))
    fitted = fit_weights(
        QUESTION_SIGNALS, cases[compared], {signal.name: signal.default for signal in QUESTION_SIGNALS}
    )
    weights = question_weights.QUESTION_WEIGHTS | {compared: {name: round(w, 3) for name, w in fitted.items()}}
    table = json.dumps(weights, indent=4).replace("\n    }", ",\n    }").replace("\n}", ",\n}")
    source = f'"""{question_weights.__doc__}"""\n\nQUESTION_WEIGHTS: dict[str, dict[str, float]] = {table}\n'
    Path(question_weights.__file__).write_text(source, encoding="utf-8")
    print(compared, weights[compared])


@app.command()
def scale(folder: Path, model: str | None = None, questions_each: int = 10) -> None:
    """100,000 questions against 10,000, made by joining halves of the set's: adding all, a reply, and one edit."""
    matcher, rng = Matcher.load(model, threads=1), random.Random(0)
    texts = [line["messages"][-1] for line in read_lines(folder / "test.jsonl.gz")]

    def question() -> str:
        first, second = (text.split() for text in rng.sample(texts, 2))
        return " ".join(first[: len(first) // 2 + 1] + second[len(second) // 2 :])

    def reply(number: int) -> dict[str, Any]:
        return {"id": number, "text": f"Answer {number}", "questions": [question() for _ in range(questions_each)]}

    def edit(pool: Pool) -> None:
        pool.add([reply(rng.randrange(100))])
        pool.reply(question())

    def seconds(step: Callable[[Pool], object], pool: Pool) -> float:
        start = time.process_time()
        step(pool)
        return time.process_time() - start

    with _pool(matcher, []) as small, _pool(matcher, []) as large:
        times = {}
        for pool, size in ((small, 10_000), (large, 100_000)):
            replies = [reply(number) for number in range(size // questions_each)]
            times[pool] = seconds(lambda pool: pool.add(replies), pool)  # noqa: B023
            pool.reply(question())
        print(f"adding all: {times[small]:.1f} s, {times[large]:.1f} s, {times[large] / times[small]:.1f} times")
        for name, step in (("a reply", lambda pool: pool.reply(question())), ("an edit and the next reply", edit)):
            few, many = 1000 * np.median([[seconds(step, pool) for pool in (small, large)] for _ in range(100)], axis=0)
            print(f"{name}: {few:.1f} ms, {many:.1f} ms, {many / few:.1f} times")


if __name__ == "__main__":
    app()
