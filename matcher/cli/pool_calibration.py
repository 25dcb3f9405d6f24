"""`matcher pool calibrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from matcher.cli.opening import for_tenants, open_pool, showing_progress
from matcher.cli.options import (
    Columns,
    DateOrder,
    DeviceName,
    Encoding,
    Model,
    PoolArgument,
    Roles,
    SkipBadRows,
    Where,
    layout,
)
from matcher.cli.output import print_table
from matcher.data.records import Labelled
from matcher.data.sources import Source
from matcher.evaluation.pools import warn_of_seen_chats, warn_of_stored_questions, within
from matcher.runtime.errors import InputError
from matcher.runtime.pool import calibration
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.scope import parse_where
from matcher.runtime.text.chats import Chat


def calibrate(
    location: PoolArgument,
    data: Annotated[list[Path] | None, Argument(metavar="DATA...", help="Chats or labelled questions")] = None,
    where: Where = None,
    max_wrong: Annotated[
        float | None,
        Option(metavar="SHARE", help="Store the lowest threshold at which at most this share of answers is wrong"),
    ] = None,
    reset: Annotated[bool, Option("--reset", help="Delete the calibration and the bound")] = False,
    force: Annotated[bool, Option("--force", help="Store it even if the pool then loses most of its answers")] = False,
    model: Model = None,
    device: DeviceName = "auto",
    columns: Columns = None,
    roles: Roles = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
) -> None:
    """Fit the pool's probabilities to chats, or to labelled questions, that neither it nor the model has seen."""
    if bool(data) == reset or (reset and max_wrong is not None):
        raise InputError("name a file to calibrate on, or else give --reset")
    wanted, given = parse_where(where), layout(columns, roles, date_order, encoding, skip_bad_rows)
    items = Source(data, for_tenants(given, location, *wanted)).labelled() if data else []
    with open_pool(location, model, device) as pool, showing_progress(pool, "calibrating"):
        if reset:
            print(f"The calibration is deleted, at revision {calibration.store(backend_of(pool), None, wanted)}.")
            return
        items = within(pool, items, wanted)
        revision = _fit(pool, items, wanted, force) if max_wrong is None else _bound(pool, items, wanted, max_wrong)
    print(f"This is revision {revision}; `matcher pool restore` to {revision - 1} undoes it.")


def _fit(pool: Pool, items: Sequence[Chat | Labelled], where: dict[str, Any], force: bool) -> int:
    chats = [item for item in items if isinstance(item, Chat)]
    labelled = [(item.turns, item.reply) for item in items if isinstance(item, Labelled)]
    if any(item.drawn.above for item in items if isinstance(item, Labelled)):
        raise InputError("these were drawn from the answers alone, which would skew the fit; add --max-wrong")
    warn_of_seen_chats(pool, chats, where)
    examples = [example for chat in chats for example in chat.examples()]
    outcome = calibration.calibrate(backend_of(pool), examples, labelled, where, force)
    if chats:
        print(f"Calibrated on {len(chats):,} chats.")
    if labelled:
        print(f"Calibrated on {len(labelled):,} labelled questions.")
    effects = (("with a reply", outcome.with_reply), ("out of scope", outcome.out_of_scope))
    print_table(
        ("answered", "before", "after"), ((name, *(f"{share:.0%}" for share in one)) for name, one in effects if one)
    )
    return outcome.revision


def _bound(pool: Pool, items: Sequence[Chat | Labelled], where: dict[str, Any], max_wrong: float) -> int:
    labelled = [(item.turns, item.reply) for item in items if isinstance(item, Labelled)]
    if len(labelled) < len(items):
        raise InputError("a bound needs conversations that are labelled with their replies' ids, and these are chats")
    drawn = [item.drawn for item in items if isinstance(item, Labelled)]
    warn_of_stored_questions(pool, labelled, where)
    outcome = calibration.set_bound(backend_of(pool), labelled, drawn, where, max_wrong)
    print(
        f"The threshold is now {outcome.threshold:g}. With 95% confidence, at most {100 * max_wrong:g}% of the answers "
        f"to conversations like these are wrong.\nOf these {len(labelled):,}, it answers {outcome.answered:,}, "
        f"and {outcome.wrong:,} of them wrongly."
    )
    return outcome.revision
