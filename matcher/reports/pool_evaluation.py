"""A pool's evaluation as a page: which threshold to choose, and which replies to improve."""

from pathlib import Path

from matcher.evaluation.pools import ENOUGH_QUESTIONS, PoolEvaluation
from matcher.reports.pages import write_page
from matcher.runtime.pool.pool import Pool

_FEW_QUESTIONS_SHOWN = 100


def write_pool_report(result: PoolEvaluation, pool: Pool, path: Path) -> None:
    """Write a self-contained page of `result`, which `pool` gave, to `path`."""
    confused = {id for confusion in result.confusions for id in (confusion.right, confusion.given)}
    write_page(
        path,
        "pool_evaluation.html",
        result=result,
        replies=len(pool),
        texts={entry.id: entry.text for entry in map(pool.get, confused) if entry},
        enough_questions=ENOUGH_QUESTIONS,
        few_questions_shown=_FEW_QUESTIONS_SHOWN,
    )
