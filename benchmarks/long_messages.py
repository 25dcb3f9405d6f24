"""Accuracy when the user's last message stands in the middle of small talk."""

import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from matcher import Matcher
from matcher.cli.output import print_table
from matcher.data.records import Group
from matcher.data.sources import Source
from matcher.evaluation.ranking import measure, metric_table, read_groups
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.matcher import engine_of
from matcher.runtime.text.messages import USER, Turn

SMALL_TALK = [
    "It has been snowing here for three days.",
    "My son has just started learning the trumpet.",
    "I hope the new year is treating you kindly.",
    "We are getting the garden ready for spring.",
    "Forgive me if I ramble a little.",
    "The cat is sitting on my keyboard again.",
    "I only got home from the night shift an hour ago.",
    "There was a terrible traffic jam this morning.",
    "My parents are coming to stay on Saturday.",
    "I have been trying to get more sleep lately.",
    "Our football team finally won a match.",
    "I appreciate you reading all of this.",
]


def in_small_talk(group: Group, words: int, rng: random.Random, run_on: bool = False) -> Group:
    message = group.turns[-1].text
    message += "" if run_on or message.endswith((".", "?", "!")) else "."
    sentences = rng.sample(SMALL_TALK, len(SMALL_TALK))

    def talk() -> str:
        said: list[str] = []
        while sentences and len(said) < words:
            said += sentences.pop().split()
        return " ".join(said)

    return replace(group, turns=(*group.turns[:-1], Turn(USER, f"{talk()} {message} {talk()}")))


def main(test: Path, model: Path | None = None, words: int = 30, run_on: bool = False) -> None:
    """--words is the small talk on each side. With --run-on, a message that lacks a full stop is not given one."""
    engine, rng = engine_of(Matcher.load(model, device="cpu")), random.Random(0)
    plain = [group for group in read_groups(Source(test)) if group.turns[-1].speaker == USER]
    padded = [in_small_talk(group, words, rng, run_on) for group in plain]
    jobs = [Job(group.turns[-engine.manifest.max_turns :], group.candidates) for group in padded]
    by_ends = metric_table(padded, [scored.scores for scored in engine.score(jobs)])
    alone, whole = measure(engine, plain), measure(engine, padded)
    rows = [
        (name, float(np.mean(table[:, 0])), float(table[:, 0].mean() / alone.model[:, 0].mean()), error)
        for name, table, error in (
            ("without small talk", alone.model, alone.calibration_error),
            ("read by its ends", by_ends, ""),
            ("read in passages", whole.model, whole.calibration_error),
        )
    ]
    print_table((f"{len(plain):,} groups", "R10@1", "share", "calibration error"), rows)


if __name__ == "__main__":
    typer.run(main)
