"""Canned replies with example questions: accuracy and silence beside a peer, corrections, edits, and scale.

A SET is a folder with `replies.jsonl`, and `{"messages", "reply"}` lines in `valid.jsonl.gz` and `test.jsonl.gz`.
"""

import gzip
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer

from matcher import Matcher, Pool, Reply
from matcher.evaluation.speed import timed
from matcher.runtime.matcher import engine_of
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.text.messages import USER, read_conversation

app = typer.Typer(add_completion=False, help=__doc__)


def read_lines(path: Path) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def stored_questions(folder: Path) -> list[tuple[str, str]]:
    """Each example question, with its reply's id."""
    return [(text, reply["id"]) for reply in read_lines(folder / "replies.jsonl") for text in reply["questions"]]


def _shapes(path: Path) -> dict[str, list[dict[str, Any]]]:
    """The lines of each shape of conversation; none if the set has no such file."""
    shapes = defaultdict(list)
    for line in read_lines(path) if path.exists() else ():
        shapes[line["shape"]].append(line)
    return shapes


@contextmanager
def temporary_pool(matcher: Matcher, replies: list[dict[str, Any]]) -> Iterator[Pool]:
    with tempfile.TemporaryDirectory() as folder, Pool.open(Path(folder, "pool.db"), matcher) as pool:
        pool.add(replies)
        yield pool


def figures(lines: list[dict[str, Any]], ids: Sequence[str], probabilities: Sequence[float]) -> str:
    """First, answered and precision; then the share answered of the conversations that no reply fits."""
    has_reply = np.array([line["reply"] is not None for line in lines])
    right = np.array([id == line["reply"] for id, line in zip(ids, lines, strict=True)])
    given = np.array(probabilities) >= 0.5
    shares = right[has_reply].mean(), (right & given)[has_reply].mean(), right[given].mean()
    return " / ".join(f"{share:.3f}" for share in shares) + f"; out of scope {given[~has_reply].mean():.3f}"


def first_replies(pool: Pool, lines: list[dict[str, Any]]) -> tuple[list[str], list[float]]:
    first = [pool.reply(line["messages"], top_k=1, min_probability=0)[0] for line in lines]
    return [reply.id for reply in first], [reply.probability for reply in first]


@app.command()
def accuracy(sets: list[Path], model: str | None = None, split: str = "test", every: int = 1) -> None:
    """The pool's figures at a threshold of 0.5. --every N takes each Nth line."""
    matcher = Matcher.load(model, threads=1)
    for folder in sets:
        lines = read_lines(folder / f"{split}.jsonl.gz")[::every]
        with temporary_pool(matcher, read_lines(folder / "replies.jsonl")) as pool:
            without = [
                bool(pool.reply(line["messages"], top_k=1, min_probability=0.5, exclude_ids=[line["reply"]]))
                for line in lines[::5]
                if line["reply"]
            ]
            found = figures(lines, *first_replies(pool, lines))
            print(f"{folder}: {found}; with its reply excluded {np.mean(without):.3f}")
            for shape, lines in _shapes(folder / f"{split}-shapes.jsonl.gz").items():
                ids, _ = first_replies(pool, lines[::every])
                right = [id == line["reply"] for id, line in zip(ids, lines[::every], strict=True)]
                print(f"  {shape}: first {np.mean(right):.3f}")


@app.command()
def corrections(sets: list[Path], model: str | None = None, split: str = "test") -> None:
    """Right and wrong answers, before and after each wrong answer on the validation lines becomes a counterexample."""
    matcher = Matcher.load(model, threads=1)
    for folder in sets:
        corrected, asked = read_lines(folder / "valid.jsonl.gz"), read_lines(folder / f"{split}.jsonl.gz")
        if split == "valid":  # to tune on
            corrected, asked = corrected[::2], corrected[1::2]

        def answers(pool: Pool, lines: list[dict[str, Any]]) -> list[tuple[dict[str, Any], Reply]]:
            return [(line, one) for line in lines for one in pool.reply(line["messages"], top_k=1, min_probability=0.5)]

        with temporary_pool(matcher, read_lines(folder / "replies.jsonl")) as pool:
            before = Counter(reply.id == line["reply"] for line, reply in answers(pool, asked))
            wrong = defaultdict(list)
            for line, reply in answers(pool, corrected):
                if reply.id != line["reply"]:
                    wrong[reply.id].append(reply.matched_turn)
            for id, messages in wrong.items():
                pool.update(id, counterexamples=messages)
            after = Counter(reply.id == line["reply"] for line, reply in answers(pool, asked))
        print(
            f"{folder}: {sum(map(len, wrong.values()))} counterexamples; "
            f"right {before[True]} to {after[True]}, wrong {before[False]} to {after[False]}"
        )


@app.command()
def peers(sets: list[Path], encoder: str = "sentence-transformers/all-MiniLM-L6-v2", every: int = 1) -> None:
    """A sentence encoder and logistic regression, which is SetFit's head, on the user's last messages joined."""
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    encode = partial(SentenceTransformer(encoder, device="cpu").encode, normalize_embeddings=True)
    for folder in sets:
        questions, ids = zip(*stored_questions(folder), strict=True)
        head = LogisticRegression(C=30, max_iter=1000).fit(encode(list(questions)), ids)
        lines = read_lines(folder / "test.jsonl.gz")[::every]
        said = [[turn.text for turn in read_conversation(line["messages"]) if turn.speaker == USER] for line in lines]
        for count in (1, 3) if max(map(len, said)) > 1 else (1,):
            probabilities = head.predict_proba(encode([" ".join(texts[-count:]) for texts in said]))
            found = figures(lines, head.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1))
            print(f"{folder}, the last {count}: {found}")


@app.command()
def nearest(folder: Path, model: str | None = None) -> None:
    """The model's vectors of meaning alone: how often the nearest example question has the right reply."""
    stored, shapes = stored_questions(folder), _shapes(folder / "test-shapes.jsonl.gz")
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
def edits(folder: Path, model: str | None = None, count: int = 20) -> None:
    """The first reply after a question is added, against a usual one: in the process that edits, and in another."""
    replies, asked = read_lines(folder / "replies.jsonl"), iter(read_lines(folder / "test.jsonl.gz"))

    def reply(pool: Pool) -> float:
        return 1000 * timed(partial(pool.reply, next(asked)["messages"]))

    with (
        temporary_pool(Matcher.load(model), replies) as pool,
        Pool.open(backend_of(pool).name, Matcher.load(model)) as other,
    ):
        times = []
        for entry in replies[:count]:
            usual = np.median([reply(side) for side in (pool, other) * 10])
            questions = [*entry["questions"], next(asked)["messages"][-1]]
            edit = 1000 * timed(partial(pool.update, entry["id"], questions=questions))
            times.append((usual, edit, reply(pool), reply(other)))
    usual, edit, own, others = np.median(times, axis=0)
    print(f"a usual reply {usual:.1f} ms; the edit {edit:.0f} ms")
    print(
        f"the next reply {own:.1f} ms, {own / usual:.1f} times; elsewhere {others:.0f} ms, {others / usual:.0f} times"
    )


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
        return timed(partial(step, pool))

    with temporary_pool(matcher, []) as small, temporary_pool(matcher, []) as large:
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
