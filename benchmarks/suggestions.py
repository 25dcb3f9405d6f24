"""Suggestions mined from chats, judged by meaning. POOL comes from `matcher pool add`, and CHATS are new to it."""

import random
from pathlib import Path

import numpy as np
import typer

from matcher.cli.opening import open_pool
from matcher.data.sources import Source
from matcher.evaluation.judges import FITS, TWINS, Judge, judge_lists, load_judge
from matcher.runtime.calibration import fit_logistic
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.suggest.look_alikes import Cosines
from matcher.runtime.text.messages import USER

app = typer.Typer(add_completion=False, help=__doc__)

_JUDGE = "sentence-transformers/all-mpnet-base-v2"
_ROLES = ("user", "assistant")
Asked = tuple[list[dict[str, str]], str]  # messages, and the reply that was sent


def sample_turns(chats: Path, count: int) -> list[Asked]:
    """Assistant turns that follow a user's message. A smaller sample is the start of a larger one."""
    found = [
        ([{"role": _ROLES[turn.speaker != USER], "content": turn.text} for turn in turns], sent)
        for chat in Source(chats).chats()
        for turns, sent in chat.examples()
        if turns[-1].speaker == USER
    ]
    random.Random(0).shuffle(found)
    return found[:count]


def report(pool: Pool, turns: list[Asked], judge: Judge, typed_words: int = 0) -> None:
    lists = [pool.reply(messages, prefix=" ".join(sent.split()[:typed_words])) for messages, sent in turns]
    texts = [[reply.text for reply in replies] for replies in lists]
    first = np.array([replies[0].probability if replies else 0 for replies in lists])
    judged, _ = judge_lists(judge, [sent for _, sent in turns], texts, first)
    print(
        f"{typed_words} words typed: first fits {judged.first_fits:.3f} at a mean probability of "
        f"{judged.first_probability:.3f}; one of three {judged.one_of_three_fits:.3f}; twins {judged.twins:.3f}; "
        f"none offered {np.mean([not replies for replies in lists]):.3f}"
    )


def fit_cosines(pool: Pool, turns: list[Asked], judge: Judge) -> Cosines:
    """Logistic regressions from the model's cosine of a suggestion and the sent reply to the judge's two verdicts."""
    pairs = [(reply.text, sent) for messages, sent in turns for reply in pool.reply(messages, min_probability=0)]
    engine = backend_of(pool).engine

    def cosines(encode: Judge) -> np.ndarray:
        one, other = (encode(list(texts)) for texts in zip(*pairs, strict=True))
        return (one * other).sum(axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)

    own, judged = cosines(lambda texts: engine.vectors(texts, "turn")), cosines(judge)

    def cosine_at(chance: float, verdict: float) -> float:
        slope, bias = fit_logistic(own[:, None], judged >= verdict, np.zeros(2), pull=1e-3)
        return round(float((np.log(chance / (1 - chance)) - bias) / slope), 2)

    return Cosines(cosine_at(0.1, FITS), cosine_at(0.9, FITS), cosine_at(0.05, TWINS))


@app.command()
def quality(pool: str, chats: Path, judge: str = _JUDGE, turns: int = 600) -> None:
    """Fit and twins, with nothing typed and with the sent reply's first two words."""
    asked, loaded = sample_turns(chats, turns), load_judge(judge)
    with open_pool(pool, None, "auto") as opened:
        for typed_words in (0, 2):
            report(opened, asked, loaded, typed_words)


@app.command()
def likeness(pool: str, chats: Path, judge: str = _JUDGE, turns: int = 1000) -> None:
    """The `Cosines` in `look_alikes.py` that suit the pool's model. Run it on validation chats."""
    with open_pool(pool, None, "auto") as opened:
        print(fit_cosines(opened, sample_turns(chats, turns), load_judge(judge)))


if __name__ == "__main__":
    app()
