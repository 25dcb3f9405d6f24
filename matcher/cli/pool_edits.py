"""The commands of `matcher pool` that change what a pool already holds."""

import json
import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from matcher.cli.opening import open_pool, showing_progress
from matcher.cli.options import (
    AsJson,
    Columns,
    DeviceName,
    Encoding,
    MessageTexts,
    Model,
    PoolArgument,
    SkipBadRows,
    layout,
)
from matcher.cli.output import plain, print_json, print_table
from matcher.data.replies import read_contents
from matcher.runtime.errors import InputError
from matcher.runtime.pool.edit import erasure, remasking
from matcher.runtime.pool.edit import sync as syncing
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.store import MissingPoolError, open_store, reading

logger = logging.getLogger(__name__)

DryRun = Annotated[bool, Option("--dry-run", help="Only say what would change")]
Metadata = Annotated[str | None, Option(metavar="JSON", help='An object, such as {"team": "billing"}')]


def sync(
    location: PoolArgument,
    data: Annotated[list[Path], Argument(help="All the canned replies that the pool should have")],
    dry_run: DryRun = False,
    model: Model = None,
    device: DeviceName = "auto",
    columns: Columns = None,
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    as_json: AsJson = False,
) -> None:
    """Make the canned replies equal to the file, all or none. Mined replies stay."""
    contents = read_contents(data, layout(columns, None, None, encoding, skip_bad_rows))
    if contents.chats:
        raise InputError("sync takes canned replies, and these files hold chats; use `matcher pool add` for those")
    wanted = syncing.wanted_replies(contents.replies.values())
    if not wanted:
        raise InputError("these files hold no canned replies, so a sync would remove them all; use `pool remove`")
    removes = not contents.bad_rows
    if not removes:
        logger.warning("no reply is removed, since a skipped row may hold it")
    if dry_run:
        try:
            with closing(open_store(location, create=False)) as store, reading(store) as lookup:
                changes = syncing.compare(lookup, wanted, removes)
        except MissingPoolError:
            changes = syncing.Changes(added=list(wanted))
    else:
        with (
            open_pool(location, model, device, create=True) as pool,
            showing_progress(pool, "indexing"),
            backend_of(pool).writing() as writer,
        ):
            changes = syncing.sync(writer, wanted, removes)
    if as_json:
        print_json(changes)
    else:
        _print_changes(changes, dry_run)


def update(
    location: PoolArgument,
    id: Annotated[str, Argument(help="The reply's id")],
    text: str | None = None,
    questions: Annotated[list[str] | None, Option("--question", help="Once for each; '' for none")] = None,
    counterexamples: Annotated[list[str] | None, Option("--counterexample", help="Once for each; '' for none")] = None,
    blanks: Annotated[list[str] | None, Option("--blank", help="A placeholder's name; '' for none")] = None,
    metadata: Metadata = None,
    model: Model = None,
) -> None:
    """Replace the given fields of a reply, and print it."""
    lists = {"questions": questions, "counterexamples": counterexamples, "blanks": blanks}
    fields: dict[str, Any] = {name: list(filter(None, values)) for name, values in lists.items() if values}
    with open_pool(location, model, "cpu") as pool:
        print_json(pool.update(id, text=text, metadata=_metadata(metadata), **fields))


def feedback(
    location: PoolArgument,
    messages: MessageTexts = None,
    reply_id: Annotated[str | None, Option(help="The reply that was suggested")] = None,
    accepted: Annotated[bool | None, Option("--accepted/--rejected", help="What the agent did with it")] = None,
    text: Annotated[str | None, Option(help="What was sent instead")] = None,
    chat_id: Annotated[str | None, Option(help="Erasing this chat erases the feedback too")] = None,
    metadata: Metadata = None,
    model: Model = None,
) -> None:
    """Record what an agent did with a suggestion, and print the feedback's id."""
    if not messages:
        raise InputError("give the conversation with -m, once for each message")
    tenant = _metadata(metadata)
    with open_pool(location, model, "cpu") as pool:
        print(
            pool.feedback(messages, reply_id=reply_id, accepted=accepted, text=text, chat_id=chat_id, metadata=tenant)
        )


def remove(
    location: PoolArgument,
    ids: Annotated[list[str] | None, Argument(help="The ids of replies")] = None,
    chats: Annotated[
        list[str] | None, Option("--chat", metavar="ID", help="Erase everything that this chat or feedback added")
    ] = None,
    all_feedback: Annotated[bool, Option("--all-feedback", help="Erase all feedback")] = False,
    model: Model = None,
) -> None:
    """Remove replies, or erase chats and feedback."""
    if not ids and not chats and not all_feedback:
        raise InputError("name the replies to remove, or a chat with --chat")
    with open_pool(location, model, "cpu") as pool:
        if ids:
            print(f"Removed {pool.remove(ids)} of {len(ids)} replies.")
        if chats:
            print(f"Erased {pool.remove_chats(chats)} of {len(chats)} chats.")
        if all_feedback:
            print(f"Erased {erasure.erase_feedback(backend_of(pool)):,} pieces of feedback.")


def mask(location: PoolArgument, dry_run: DryRun = False, model: Model = None, device: DeviceName = "auto") -> None:
    """Turn customers' details into placeholders, in a pool that was mined without masking."""
    if dry_run:
        with closing(open_store(location, create=False)) as store, reading(store) as lookup:
            done = remasking.plan(lookup)
        if done.texts:
            print_table(("reply", "masked"), done.texts.items())
    else:
        with open_pool(location, model, device) as pool, showing_progress(pool, "indexing"):
            done = remasking.remask(backend_of(pool))
    print(f"{'Would mask' if dry_run else 'Masked'} {len(done.texts):,} replies and {done.messages:,} messages.")


def _metadata(option: str | None) -> Any:
    try:
        return None if option is None else json.loads(option)
    except (ValueError, RecursionError):
        raise InputError('--metadata takes a JSON object, such as {"team": "billing"}') from None


def _print_changes(changes: syncing.Changes, dry_run: bool) -> None:
    lines = [
        *(f"+ {id}" for id in changes.added),
        *(f"~ {id} ({', '.join(fields)})" for id, fields in changes.changed.items()),
        *(f"- {id}" for id in changes.removed),
    ]
    for line in lines:
        print(plain(line))
    counts = f"{len(changes.added):,} added, {len(changes.changed):,} changed, {len(changes.removed):,} removed"
    print(f"{counts}, {changes.unchanged:,} unchanged.{' This was a dry run: nothing was stored.' if dry_run else ''}")
