"""`matcher evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from matcher import evaluation
from matcher.cli.options import (
    AsJson,
    Columns,
    DateOrder,
    DeviceName,
    Encoding,
    Roles,
    SkipBadRows,
    Strategy,
    Where,
    pairs,
)
from matcher.cli.output import one_line, plain, print_json, print_table
from matcher.evaluation.pools import ENOUGH_QUESTIONS, FEWEST_ANSWERS
from matcher.runtime.pool.scope import parse_where

_MOST_NAMED = 10
_SHOWN = 36  # characters of a reply that has no id of its own


def evaluate(
    data: Annotated[
        list[Path] | None,
        Argument(metavar="DATA...", help="Chats, groups or labelled questions  [default: the pool's own questions]"),
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="A model folder; give two to compare them  [default: the pool's, or the starter]"),
    ] = None,
    pool: Annotated[str | None, Option(help="Evaluate this pool's replies")] = None,
    where: Where = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page")] = None,
    save: Annotated[Path | None, Option(metavar="FILE", help="Keep the results")] = None,
    compare: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fail if a model is significantly worse, or a pool has lost a right answer"),
    ] = None,
    device: DeviceName = "auto",
    seed: Annotated[int, Option(help="For the groups that are made from chats")] = 0,
    strategy: Strategy = "combined",
    precision: Annotated[float, Option(help="The precision to suggest a pool's threshold for")] = 0.8,
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="Judge a pool's replies by meaning, with this sentence encoder")
    ] = None,
    columns: Columns = None,
    roles: Roles = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    as_json: AsJson = False,
) -> None:
    """Measure a model beside TF-IDF and another model, or a pool."""
    options: dict[str, Any] = locals() | {"columns": pairs(columns, "--column"), "roles": pairs(roles, "--role")}
    del options["as_json"]
    options |= {"data": data or None, "model": model or None, "where": parse_where(where)}
    result = evaluation.evaluate(**options)
    if isinstance(result, evaluation.PoolEvaluation):
        (print_json if as_json else _print_pool)(result)
        raise Exit(bool(result.comparison and result.comparison.broken))
    if as_json:
        _print_model_json(result)
    else:
        _print_model(result, [str(name) for name in (compare, *(model or [Path("starter")])) if name])
    raise Exit(bool(compare and result.comparison and result.comparison.verdict == "worse"))


def _print_model_json(result: evaluation.Evaluation) -> None:
    extras = {name: getattr(result, name) for name in ("calibration_error", "beats_own_turns", "baseline")}
    if result.comparison:
        extras["comparison"] = result.comparison
    print_json({"groups": result.groups, "skipped": result.skipped} | result.metrics | extras)


def _print_model(result: evaluation.Evaluation, names: list[str]) -> None:
    print(f"{result.groups:,} groups scored; {result.skipped:,} skipped, whose labels were all the same")
    other = result.comparison
    if other:
        rows = []
        for name, (mean, low, high) in other.differences.items():
            difference = f"{mean:+.3f}", f"{low:+.3f} to {high:+.3f}"
            rows.append((name, other.metrics[name], result.metrics[name], *difference, result.baseline[name]))
        print_table(("metric", *map(plain, names), "difference", "95% interval", "tf-idf"), rows)
        relation = (
            "differs by no more than chance from" if other.verdict == "within chance" else f"is {other.verdict} than"
        )
        print(plain(f"By recall@1, {names[1]} {relation} {names[0]}. Of {names[1]}:"))
    else:
        print_table(
            ("metric", "model", "tf-idf"), ((name, v, result.baseline[name]) for name, v in result.metrics.items())
        )
    print(f"Expected calibration error: {result.calibration_error:.3f}")
    print(f"Share of right replies that beat each of the chat's last ten messages: {result.beats_own_turns:.3f}")


def _print_pool(result: evaluation.PoolEvaluation) -> None:
    if result.seen_chats:
        print(f"The pool or its model knew {result.seen_chats:,} of these conversations, so the figures are too good.")
    if result.data == "held out":
        print(f"Each of {result.turns:,} example questions was held out of the pool, and then asked:")
    else:
        print(f"The pool holds the true reply of {result.in_pool:,} of {result.turns:,} turns. Of those:")
    recalls = ((name, value, result.ranking.get(name, "")) for name, value in result.retrieval.items())
    print_table(("metric", "retrieval", "after ranking"), recalls)
    judged = result.judged
    if judged:
        print(
            f"\nBy meaning, the first reply fits {judged.first_fits:.1%} of turns, at a mean probability of "
            f"{judged.first_probability:.3f}, and one of three fits {judged.one_of_three_fits:.1%}. "
            f"{judged.twins:.1%} of lists hold near-duplicates."
        )
    _print_thresholds(result)
    _print_what_to_improve(result)
    bound, comparison = result.bound, result.comparison
    if bound:
        state = "was set for other replies or weights, and is outdated" if bound.is_outdated else "is up to date"
        print(f"\nThe pool's threshold is {bound.threshold:g}. Its bound of {100 * bound.max_wrong:g}% wrong {state}.")
    if comparison:
        print(
            f"\nOf {comparison.compared:,} conversations of the saved run, {comparison.mended:,} have become right, "
            f"and {len(comparison.broken):,} no longer are."
        )
    if comparison and comparison.broken:
        rows = ((one.right or "(none)", one.given or "(none)", one_line(one.message)) for one in comparison.broken)
        print_table(("right", "given", "message"), rows)


def _print_what_to_improve(result: evaluation.PoolEvaluation) -> None:
    def name(id: str) -> str:
        text = result.unnamed.get(id)
        return id if text is None else f'"{one_line(text, _SHOWN)}"'

    if result.confusions:
        print("\nReplies that get confused. Add questions or counterexamples that tell them apart:")
        confusions = ((name(c.right), name(c.given), c.times, c.example) for c in result.confusions[:_MOST_NAMED])
        print_table(("right", "given", "times", "example"), confusions)
    few = [f"{plain(name(id))} ({count})" for id, count in result.few_questions.items()]
    if few:
        more = f", and {len(few) - _MOST_NAMED:,} more" if len(few) > _MOST_NAMED else ""
        print(f"\nReplies with fewer than {ENOUGH_QUESTIONS} questions: {', '.join(few[:_MOST_NAMED])}{more}.")


def _print_thresholds(result: evaluation.PoolEvaluation) -> None:
    if result.judged:
        print("\nOf all turns, where a reply that fits by meaning counts as right:")
    elif result.data == "chats":
        print("\nOf all turns, where only the exact text that was sent counts as right (--judge compares meanings):")
    else:
        print("\nOf all questions:")
    has_out_of_scope = result.thresholds[0].strangers is not None
    columns = 4 if has_out_of_scope else 3
    rows = (
        (t.min_probability, t.answered, "" if t.precision is None else t.precision, t.strangers)[:columns]
        for t in result.thresholds
    )
    print_table(("min_probability", "answered", "precision", "out-of-scope answered")[:columns], rows)
    print(f"\nExpected calibration error of the first reply: {result.calibration_error:.3f}")
    best = result.suggested
    if best:
        print(
            f"For a precision of {result.wanted_precision:g}, use min_probability={best.min_probability:g}, "
            f"which answers {best.answered:.0%} of turns."
        )
    else:
        print(f"No threshold reaches a precision of {result.wanted_precision:g} over {FEWEST_ANSWERS} answers or more.")
    if result.data != "chats" and not has_out_of_scope:
        print(
            "Each of these questions has a reply. Real users also go out of scope, so use a threshold of 0.5 or more."
        )
