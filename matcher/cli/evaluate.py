"""`matcher evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from matcher import evaluation
from matcher.cli.options import AsJson, Columns, DateOrder, DeviceName, Files, Model, Roles, Strategy, pairs
from matcher.cli.output import print_json, print_table


def evaluate(
    data: Files,
    model: Model = None,
    pool: Annotated[str | None, Option(help="Evaluate this pool's replies on whole chats")] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML page")] = None,
    device: DeviceName = "auto",
    seed: Annotated[int, Option(help="For the groups that are made from chats")] = 0,
    strategy: Strategy = "combined",
    precision: Annotated[float, Option(help="The precision to suggest a pool's threshold for")] = 0.8,
    columns: Columns = None,
    roles: Roles = None,
    date_order: DateOrder = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model beside TF-IDF, or a pool."""
    options: dict[str, Any] = locals() | {"columns": pairs(columns, "--column"), "roles": pairs(roles, "--role")}
    del options["as_json"]
    result = evaluation.evaluate(**options)
    if isinstance(result, evaluation.PoolEvaluation):
        (print_json if as_json else _print_pool)(result)
    elif as_json:
        extras = {"calibration_error": result.calibration_error, "baseline": result.baseline}
        print_json({"groups": result.groups, "skipped": result.skipped} | result.metrics | extras)
    else:
        print(f"{result.groups:,} groups scored; {result.skipped:,} skipped, whose labels were all alike")
        print_table(
            ("metric", "model", "tf-idf"), ((name, v, result.baseline[name]) for name, v in result.metrics.items())
        )
        print(f"Expected calibration error: {result.calibration_error:.3f}")


def _print_pool(result: evaluation.PoolEvaluation) -> None:
    print(f"The pool holds the true reply of {result.in_pool:,} of {result.turns:,} turns. Of those:")
    rows = ((name, value, result.ranking.get(name, "")) for name, value in result.retrieval.items())
    print_table(("metric", "retrieval", "after ranking"), rows)
    print("\nOf all turns, where only the very text that was sent counts as right:")
    thresholds = (
        (t.min_probability, t.answered, "" if t.precision is None else t.precision) for t in result.thresholds
    )
    print_table(("min_probability", "answered", "precision"), thresholds)
    print(f"\nExpected calibration error of the first reply: {result.calibration_error:.3f}")
    if best := result.suggested:
        print(
            f"For a precision of {result.wanted_precision:g}, use min_probability={best.min_probability:g}, "
            f"which answers {best.answered:.0%} of turns."
        )
    else:
        print(f"No threshold reaches a precision of {result.wanted_precision:g}.")
