"""An FAQ's accuracy and latency beside a sentence encoder with a linear head. It needs the `peers` extra.

A peer reads the user's messages in several ways. Validation chooses its head's regularisation, and its best way.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import typer
from sklearn.linear_model import LogisticRegression

from benchmarks import peer_models
from benchmarks.questions import figures, read_lines, stored_questions, temporary_pool
from matcher import Matcher, Pool
from matcher.cli.output import print_table
from matcher.runtime.text.messages import USER, read_conversation

Embed = Callable[[list[str]], np.ndarray]
Lines = Sequence[dict[str, Any]]
_PENALTIES = (3, 30, 300)  # the inverse of each


class Reading:
    """The last few messages joined; or with no `count`, the mean of all, in which long ones count most."""

    def __init__(self, embed: Embed, count: int | None) -> None:
        self._embed, self._count = embed, count
        self._known: dict[str, np.ndarray] = {}
        self.name = f"the last {count}" if count else "a weighted mean"

    def vector(self, messages: object) -> np.ndarray:
        texts = [turn.text for turn in read_conversation(messages) if turn.speaker == USER]
        if self._count:
            return self._embed([" ".join(texts[-self._count :])])[0]
        if new := [text for text in texts if text not in self._known]:
            self._known |= zip(new, self._embed(new), strict=True)
        total = np.array([len(text) ** 2 for text in texts], np.float32) @ [self._known[text] for text in texts]
        return total / max(np.linalg.norm(total), 1e-6)


@dataclass
class Side:
    family: str
    name: str
    answer: Callable[[object], tuple[str, float]]  # a reply's id, and its probability
    validation: float = 0
    seconds: list[float] = field(default_factory=list)
    answers: list[tuple[str, float]] = field(default_factory=list)

    def first(self, lines: Lines) -> float:
        return share_right(lines, [id for id, _ in self.answers])

    @property
    def milliseconds(self) -> float:
        return 1000 * median(self.seconds)


def share_right(lines: Lines, ids: Sequence[str]) -> float:
    return float(np.mean([id == line["reply"] for id, line in zip(ids, lines, strict=True) if line["reply"]]))


def by_head(reading: Reading, head: LogisticRegression) -> Callable[[object], tuple[str, float]]:
    """Without scikit-learn's checks, which would take longer than the rest."""
    weights, biases, ids = head.coef_.astype(np.float32), head.intercept_.astype(np.float32), head.classes_.tolist()

    def answer(messages: object) -> tuple[str, float]:
        logits = weights @ reading.vector(messages) + biases
        return ids[logits.argmax()], float(1 / np.exp(logits - logits.max()).sum())

    return answer


def peer_sides(family: str, embed: Embed, folder: Path) -> list[Side]:
    questions, ids = zip(*stored_questions(folder), strict=True)
    stored, lines, sides = embed(list(questions)), read_lines(folder / "valid.jsonl.gz"), []
    heads = [LogisticRegression(C=inverse, max_iter=1000).fit(stored, ids) for inverse in _PENALTIES]
    has_conversations = any(len(line["messages"]) > 1 for line in lines)
    for count in (1, 2, 3, 5, 20, None) if has_conversations else (1,):
        vectors = list(map(Reading(embed, count).vector, (line["messages"] for line in lines)))
        right, head = max(
            ((share_right(lines, head.predict(vectors)), head) for head in heads), key=lambda pair: pair[0]
        )
        reading = Reading(embed, count)
        sides.append(Side(family, reading.name, by_head(reading, head), right))
    return sides


def by_pool(pool: Pool, messages: Any) -> tuple[str, float]:
    (reply,) = pool.reply(messages, top_k=1, min_probability=0)
    return reply.id, reply.probability


def plot(sides: Sequence[Side], lines: Lines, picture: Path) -> None:
    figure, panel = plt.subplots(figsize=(9, 4.5), layout="constrained")
    for family in dict.fromkeys(side.family for side in sides):
        own = [side for side in sides if side.family == family]
        best = max(own, key=lambda side: side.validation)
        colour = {"model2vec": "#047857", "MiniLM int8": "#b45309"}.get(family, "#1d4ed8")
        panel.scatter([side.milliseconds for side in own], [side.first(lines) for side in own], c=colour, alpha=0.3)
        place = best.milliseconds, best.first(lines)
        panel.scatter(*place, c=colour, s=70)
        panel.annotate(f"{family} {place[1]:.2f}", place, (0, 9), textcoords="offset points", ha="center", c=colour)
    panel.set(xscale="log", ylabel="The first reply is right")
    panel.set_xlabel("Milliseconds for a reply (faint: a peer's other ways of reading the conversation)")
    panel.margins(0.1)
    panel.xaxis.set_major_formatter("{x:g}")
    panel.grid(alpha=0.25)
    figure.savefig(picture, dpi=100)


def main(folder: Path, model: list[str] | None = None, picture: Path | None = None, most: int = 2000) -> None:
    """All sides take turns at each line of the set's test file, in its order, or at --most evenly spread lines."""
    lines = read_lines(folder / "test.jsonl.gz")
    lines = lines[:: -(-len(lines) // most)]
    with ExitStack() as stack:
        scratch, sides = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for name in model or ["starter"]:
            pool = stack.enter_context(temporary_pool(Matcher.load(name), read_lines(folder / "replies.jsonl")))
            sides.append(Side(Path(name).name, "the conversation", partial(by_pool, pool)))
        peer_models.save_static(scratch / "static")
        peer_models.save_minilm(scratch / "minilm.onnx")
        for family, file in (("model2vec", "static"), ("MiniLM int8", "minilm.onnx")):
            sides += peer_sides(family, peer_models.load_peer(scratch / file).embed, folder)
        for number, line in enumerate(lines):
            for side in sides[:: 1 if number % 2 else -1]:
                start = time.perf_counter()
                side.answers.append(side.answer(line["messages"]))
                side.seconds.append(time.perf_counter() - start)
    rows = [
        (
            side.family,
            side.name,
            side.validation or "",
            figures(lines, *zip(*side.answers, strict=True)),
            side.milliseconds,
        )
        for side in sides
    ]
    print_table(("model", "reads", "validation", "first / answered / precision", "ms"), rows)
    if picture:
        plot(sides, lines, picture)


if __name__ == "__main__":
    typer.run(main)
