"""Why a reply scored as it did: first in words, then as heat maps."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matcher.reports.heat_maps import HeatMap, gate_maps, similarity_maps
from matcher.reports.marking import Segment, mark
from matcher.reports.pages import render, write_page
from matcher.runtime.engine import Engine
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.long_messages import split_long_message
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.results import Explanation, Reply
from matcher.runtime.text.messages import SPEAKERS, Messages, Turn


class Term(NamedTuple):
    title: str
    meaning: str


_PARTS = {
    "vector": Term("Meaning", "How well the reply's meaning follows from the conversation."),
    "overlap": Term("Shared words", "Words that the reply has in common with the conversation. Rare ones count most."),
    "sequential": Term(
        "Turn-by-turn reading",
        "How the reply fits each turn, read in order. Repeating an earlier message is penalised here.",
    ),
    "passage": Term("The passage", "Another passage of the long message follows better from the turns before it."),
}
_OTHER_PART = Term("Another part", "It is particular to this architecture.")
_MAPS = {
    "overlap": Term("Shared tokens", "The same token in both, by its weight. It feeds the score directly."),
    "M1": Term("M₁ · words", "How similar two words are on their own."),
    "M2": Term("M₂ · words in context", "How similar they are within their sentences."),
}


class Amount(NamedTuple):
    """A signed value, with the start and the width of its bar as shares of the track."""

    value: float
    start: float
    width: float


class Part(NamedTuple):
    name: str
    term: Term
    amount: Amount


class ShownTurn(NamedTuple):
    number: int
    role: str
    text: str
    segments: list[Segment]
    effect: Amount | None  # how much lower the score is without this turn
    maps: dict[str, HeatMap]


def write_explanation(
    matcher: Matcher, messages: Messages, candidate: str, path: Path, from_pool: Reply | None = None
) -> None:
    """Write a self-contained page on `matcher.explain(messages, candidate)` to `path`. Raises what that call does.

    If a pool gave the candidate, the page begins with what decided there.
    """
    write_page(path, "explanation.html", from_pool=from_pool, **_contents(matcher, messages, candidate))


def render_explanation(matcher: Matcher, messages: Messages, candidate: str) -> str:
    """The sections of that page alone, for the console."""
    return render("why.html", **_contents(matcher, messages, candidate))


def _contents(matcher: Matcher, messages: Messages, candidate: str) -> dict[str, Any]:
    explanation, engine = matcher.explain(messages, candidate), engine_of(matcher)
    is_cut, said_turns = engine.tokenizer.is_cut, engine.read_turns(messages)
    unread_turns = len(said_turns) - len(explanation.turns)
    passages = split_long_message(engine.read_job(messages, [candidate]), engine.tokenizer)
    as_read = Job(tuple(Turn(SPEAKERS[turn.role], turn.text) for turn in explanation.turns), (candidate,))
    effects = _effects(engine, as_read, explanation.score - explanation.parts.get("passage", 0))
    turns = _shown_turns(explanation, effects, unread_turns + 1, is_cut)
    said = [token for turn in explanation.turns for token in turn.tokens]
    reply = mark(candidate, explanation.tokens, _also_in(explanation.tokens, said), is_cut(candidate))
    texts = {f"turn {turn.number}": turn.text for turn in turns} | {"the reply": candidate}
    return {
        "explanation": explanation,
        "parts": _parts(explanation.parts),
        "turns": turns,
        "strongest": max(reversed(turns), key=lambda turn: abs(turn.effect.value) if turn.effect else 0),
        "reply": reply,
        "unread_turns": unread_turns,
        "passages": passages,
        "cut_texts": [name for name, text in texts.items() if is_cut(text)],
        "map_kinds": [term for name, term in _MAPS.items() if name in explanation.turns[0].matrices],
        "gates": gate_maps(explanation.turns, unread_turns + 1),
    }


def _amounts(values: Collection[float]) -> list[Amount]:
    """The bars share one zero, and a negative value runs left from it."""
    lowest, highest = min([0, *values]), max([0, *values])
    span = highest - lowest or 1
    return [Amount(value, (min(value, 0) - lowest) / span, abs(value) / span) for value in values]


def _parts(values: Mapping[str, float]) -> list[Part]:
    named = zip(values, _amounts(values.values()), strict=True)
    return [Part(name, _PARTS.get(name, _OTHER_PART), amount) for name, amount in named]


def _effects(engine: Engine, job: Job, score: float) -> Sequence[Amount | None]:
    """Each turn's effect on the whole score, by leaving it out. Its weight covers only one part of the score."""
    if len(job.turns) == 1:
        return [None]
    without = [Job(job.turns[:place] + job.turns[place + 1 :], job.candidates) for place in range(len(job.turns))]
    return _amounts([score - float(scored.scores[0]) for scored in engine.score(without)])


def _shown_turns(
    explanation: Explanation, effects: Sequence[Amount | None], first_number: int, is_cut: Callable[[str], bool]
) -> list[ShownTurn]:
    turns = explanation.turns
    maps = {term.title: similarity_maps(explanation, name) for name, term in _MAPS.items() if name in turns[0].matrices}
    shown = []
    for place, turn in enumerate(turns):
        segments = mark(turn.text, turn.tokens, _also_in(turn.tokens, explanation.tokens), is_cut(turn.text))
        own_maps = {title: by_turn[place] for title, by_turn in maps.items()}
        shown.append(ShownTurn(first_number + place, turn.role, turn.text, segments, effects[place], own_maps))
    return shown


def _also_in(tokens: Sequence[str], others: Sequence[str]) -> list[bool]:
    known = {token.casefold() for token in others}
    return [token.casefold() in known for token in tokens]
