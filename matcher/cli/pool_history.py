"""`matcher pool history` and `matcher pool restore`."""

from contextlib import closing
from typing import Annotated, Any

from typer import Argument, Option

from matcher.cli.opening import open_pool, showing_progress
from matcher.cli.options import AsJson, DeviceName, Model, PoolArgument, Where
from matcher.cli.output import plain, print_differences, print_json
from matcher.runtime.errors import InputError
from matcher.runtime.pool.edit import restoring
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.scope import parse_where
from matcher.runtime.pool.store import open_store, reading

_MOST_SHOWN = 10  # changes of one revision


def history(
    location: PoolArgument,
    limit: Annotated[int, Option(min=1, help="Show at most this many revisions")] = 20,
    where: Where = None,
    prune: Annotated[
        int | None, Option(metavar="REVISION", help="Forget what all tenants had before this revision")
    ] = None,
    force: Annotated[bool, Option("--force", help="Needed to prune, which cannot be undone")] = False,
    model: Model = None,
    as_json: AsJson = False,
) -> None:
    """Show the changes of the canned replies, their corrections and the calibration, newest first."""
    if prune is not None:
        if where:
            raise InputError("a history is pruned for all tenants at once; drop --where")
        with open_pool(location, model, "cpu") as pool, backend_of(pool).writing("prune") as writer:
            restoring.prune(writer, prune, force)
        print(f"The oldest revision is now {prune}.")
        return
    with closing(open_store(location, create=False)) as store, reading(store) as lookup:
        revisions = restoring.revisions(lookup, parse_where(where), limit)
    for revision in revisions:
        (print_json if as_json else _print_revision)(revision)
    if not revisions and not as_json:
        print("No change has been recorded.")


def restore(
    location: PoolArgument,
    revision: Annotated[int, Argument(help="The revision to go back to")],
    where: Where = None,
    force: Annotated[bool, Option("--force", help="Restore all tenants, if --where names none")] = False,
    model: Model = None,
    device: DeviceName = "auto",
) -> None:
    """Undo all that `history` shows after a revision. That is a new revision, so it can be undone too."""
    with open_pool(location, model, device) as pool:
        with showing_progress(pool, "indexing"):
            count = pool.restore(revision, where=parse_where(where), force=force)
        new, made = backend_of(pool).last_written(), pool.history(where=parse_where(where), limit=1)
    if count:
        _print_revision(made[0])
        print(f"Revision {new} is as {revision} was: {count:,} changed. Restoring {new - 1} undoes this.")
    else:
        print(f"Nothing has changed since revision {revision}. To undo that one, restore an earlier one.")


def _print_revision(revision: dict[str, Any]) -> None:
    changes = revision["changes"]
    print(f"{revision['revision']}  {revision['time']}  {revision['command']}")
    for change in changes[:_MOST_SHOWN]:
        before, after = change["before"], change["after"]
        name = "/".join(filter(None, [change["tenant"], change["reply"]]))
        what = {"reply": name, "feedback": f"feedback on {name}", "calibration": f"calibration {name}"}[change["kind"]]
        print(plain(f"  {'~' if before and after else '+' if after else '-'} {what}".rstrip()))
        if change["kind"] == "reply" and not (before and after):
            before, after = (fields and {"text": fields["text"]} for fields in (before, after))
        if change["kind"] != "calibration":
            print_differences(before, after)
    if changes[_MOST_SHOWN:]:
        print(f"  and {len(changes) - _MOST_SHOWN:,} more, which --json shows")
