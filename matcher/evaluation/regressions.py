"""A pool against a saved run of it: which conversations were answered rightly, and no longer are."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from matcher.evaluation.saved_files import read_saved, write_saved
from matcher.runtime.errors import InputError
from matcher.runtime.pool.conversation import last_request
from matcher.runtime.pool.entries import digest
from matcher.runtime.text.messages import Turn

FORMAT_VERSION = 1
KEY = "was_right"


@dataclass(frozen=True)
class Regression:
    """A conversation that ends in `message` should get the reply `right`, and now gets `given`. None is silence."""

    message: str
    right: str | None
    given: str | None


@dataclass(frozen=True)
class PoolComparison:
    """Of the `compared` conversations that both runs have, `mended` have become right, and `broken` no longer are."""

    compared: int
    mended: int
    broken: list[Regression]


class Answer(NamedTuple):
    """What a conversation got at the pool's own threshold."""

    key: str
    turns: tuple[Turn, ...]
    right: str | None
    given: str | None
    is_right: bool


def key_of(turns: Sequence[Turn], label: str | None) -> str:
    """With its label, so that a conversation which is labelled anew counts as a new one."""
    return digest(json.dumps([turns, label]))


def save_answers(path: Path, answers: Sequence[Answer]) -> None:
    """The file holds no text of the data."""
    write_saved(path, FORMAT_VERSION, {KEY: {one.key: one.is_right for one in sorted(answers, key=lambda a: a.key)}})


def load_answers(path: Path) -> dict[str, bool]:
    with read_saved(path, FORMAT_VERSION, "evaluate --pool") as saved:
        return {key: bool(was_right) for key, was_right in saved[KEY].items()}


def compare_answers(answers: Sequence[Answer], was_right: dict[str, bool]) -> PoolComparison:
    """Raises `InputError` if the runs share no conversation, since that check could not fail."""
    shared = {one.key: one for one in answers if one.key in was_right}.values()
    if not shared:
        raise InputError("the file of --compare was saved from other data; name the same data, or --save it anew")
    broken = [one for one in shared if was_right[one.key] and not one.is_right]
    mended = sum(one.is_right and not was_right[one.key] for one in shared)
    return PoolComparison(
        len(shared), mended, [Regression(last_request(one.turns), one.right, one.given) for one in broken]
    )
