"""A pool's evaluation as a page: which threshold to choose, and which replies to improve."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matcher.evaluation.pools import ENOUGH_QUESTIONS, FEWEST_ANSWERS, Mistake, PoolEvaluation
from matcher.reports.masking import Turns, mask_excerpts
from matcher.reports.pages import write_page
from matcher.runtime.masking import TeamRules
from matcher.runtime.pool.calibration import Where
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.text.messages import ASSISTANT, USER, Turn

_FEW_QUESTIONS_SHOWN = 100
_MISTAKES_SHOWN, _TURNS_SHOWN = 25, 4


def write_pool_report(
    result: PoolEvaluation,
    mistakes: Sequence[Mistake],
    pool: Pool,
    where: Where,
    path: Path,
    chats: Sequence[Turns],
    files: Sequence[str],
) -> None:
    """Write a self-contained page of `result`, which `pool` gave on these conversations, to `path`. It is masked."""
    confused = {id for confusion in result.confusions for id in (confusion.right, confusion.given)}
    with backend_of(pool).reading(where) as lookup:
        texts, replies, rules = lookup.texts(list(confused)), lookup.count(), lookup.masking_rules()
    # A reply without a name of its own may have been mined with its customer's details.
    shown = confused.union(list(result.few_questions)[:_FEW_QUESTIONS_SHOWN])
    unnamed = {id: text for id, text in result.unnamed.items() if id in shown}
    unnamed = dict(zip(unnamed, _masked(ASSISTANT, list(unnamed.values()), chats, rules), strict=True))
    examples = _masked(USER, [confusion.example for confusion in result.confusions], chats, rules)
    confusions = [replace(one, example=text) for one, text in zip(result.confusions, examples, strict=True)]
    write_page(
        path,
        "pool_evaluation.html",
        result=replace(result, confusions=confusions, unnamed=unnamed),
        pool=Path(backend_of(pool).name).name,
        where={key: value if isinstance(value, list) else [value] for key, value in where.items()},
        files=files,
        rows=sorted(
            {*result.thresholds, result.suggested or result.thresholds[0]}, key=lambda row: row.min_probability
        ),
        mistakes=len(mistakes),
        shown=_masked_mistakes(mistakes[:_MISTAKES_SHOWN], chats, rules),
        fewest_answers=FEWEST_ANSWERS,
        replies=replies,
        texts=texts | unnamed,
        enough_questions=ENOUGH_QUESTIONS,
        few_questions_shown=_FEW_QUESTIONS_SHOWN,
    )


def _masked_mistakes(mistakes: Sequence[Mistake], chats: Sequence[Turns], rules: TeamRules) -> list[Mistake]:
    """With only their last turns."""
    excerpts = [(*one.turns, Turn(ASSISTANT, one.right or ""), Turn(ASSISTANT, one.given)) for one in mistakes]
    masked = []
    for mistake, (*said, right, given) in zip(mistakes, mask_excerpts(excerpts, chats, rules), strict=True):
        turns = tuple(Turn(turn.speaker, text) for turn, text in zip(mistake.turns, said, strict=True))
        masked.append(Mistake(turns[-_TURNS_SHOWN:], mistake.right and right, given, mistake.probability))
    return masked


def _masked(speaker: int, texts: Sequence[str], chats: Sequence[Turns], rules: TeamRules) -> list[str]:
    return [text for (text,) in mask_excerpts([(Turn(speaker, text),) for text in texts], chats, rules)]
