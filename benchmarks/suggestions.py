"""Suggestions mined from chats, judged by meaning. POOL comes from `matcher pool add`, and CHATS are new to it."""

import random
from pathlib import Path

import numpy as np
import typer

from matcher.cli.opening import open_pool
from matcher.data.sources import Source
from matcher.evaluation.judges import Judge, judge_lists, load_judge
from matcher.runtime.pool.pool import Pool
from matcher.runtime.text.messages import USER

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
        f"{judged.first_probability:.3f}; one of three {judged.one_of_three_fits:.3f}; twins {judged.twins:.3f}"
    )


def main(pool: str, chats: Path, judge: str = "sentence-transformers/all-mpnet-base-v2", turns: int = 600) -> None:
    """With nothing typed, and with the sent reply's first two words."""
    asked, loaded = sample_turns(chats, turns), load_judge(judge)
    with open_pool(pool, None, "auto") as opened:
        for typed_words in (0, 2):
            report(opened, asked, loaded, typed_words)


if __name__ == "__main__":
    typer.run(main)
