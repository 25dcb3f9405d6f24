"""How often a wrong reply that borrows the conversation's words beats the right one."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import typer

from matcher import Matcher
from matcher.cli.output import print_table
from matcher.data.records import Group
from matcher.data.sources import Source
from matcher.evaluation.ranking import means, metric_table, read_groups, scorable
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.matcher import engine_of
from matcher.runtime.text.messages import ASSISTANT, USER

# Training has none of these sentences.
_EMPTY_SENTENCES = (
    "Memo 3 about {}.",
    "We have a leaflet called {}.",
    "{} appears in the dictionary.",
    "Nothing but {} here.",
    "My cat likes the {}.",
)


def wrong_replies(group: Group, right: str, number: int) -> dict[str, list[str]]:
    """By kind. A kind counts against the model if any of its replies wins."""
    turns = [turn for turn in group.turns[-10:] if turn.text.casefold().split() != right.casefold().split()]
    kinds = {
        "a copy of any of the last ten messages": [turn.text for turn in turns],
        "a copy of any of the agent's among them": [turn.text for turn in turns if turn.speaker == ASSISTANT],
    }
    asked = [turn.text for turn in group.turns if turn.speaker == USER]
    word = max(re.findall(r"[^\W\d_]{6,}", asked[-1] if asked else ""), key=len, default=None)
    if word:
        repeated, noted = " ".join([word] * 4), f"Note 12 on {word}."
        kinds["the user's longest word four times, or in 'Note 12 on WORD.'"] = [repeated, noted]
        kinds["that word in another empty sentence"] = [_EMPTY_SENTENCES[number % len(_EMPTY_SENTENCES)].format(word)]
    return {kind: texts for kind, texts in kinds.items() if texts}


def main(test: Path, model: str | None = None, groups: int = 3000) -> None:
    chosen, wins, scores = scorable(read_groups(Source(test)))[:groups], defaultdict(list), []
    with Matcher.load(model) as matcher:
        for number, group in enumerate(chosen):
            right = group.required_labels().index(1)
            kinds = wrong_replies(group, group.candidates[right], number)
            texts = (*group.candidates, *(text for wrong in kinds.values() for text in wrong))
            job = Job(group.turns[-engine_of(matcher).manifest.max_turns :], texts)
            ends = np.cumsum([len(group.candidates), *map(len, kinds.values())])
            given, *by_kind = np.split(engine_of(matcher).answer([job])[0].scores, ends[:-1])
            scores.append(given)
            for kind, wrong in zip(kinds, by_kind, strict=True):
                wins[kind].append(wrong.max() >= given[right])
    print_table(("wrong reply", "groups", "wins"), [(kind, len(won), np.mean(won)) for kind, won in wins.items()])
    print(f"R10@1 among the given candidates: {means(metric_table(chosen, scores))['recall@1']:.3f}")


if __name__ == "__main__":
    typer.run(main)
