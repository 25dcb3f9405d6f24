"""The commands of `matcher pool` that change what a pool already holds."""

import json
import logging
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from matcher.cli.opening import for_tenants, open_pool, showing_progress
from matcher.cli.options import (
    AsJson,
    Columns,
    DeviceName,
    DryRun,
    Encoding,
    Force,
    Format,
    MessageTexts,
    Model,
    PoolArgument,
    SkipBadRows,
    TenantKey,
    Where,
    layout,
)
from matcher.cli.output import plain, print_differences, print_json
from matcher.cli.pool_traffic import Replayed, print_replay
from matcher.data.replies import read_contents
from matcher.runtime.errors import InputError
from matcher.runtime.pool.edit import erasure
from matcher.runtime.pool.edit import sync as syncing
from matcher.runtime.pool.edit.contents import Contents
from matcher.runtime.pool.entries import read_ids, read_metadata
from matcher.runtime.pool.pool import backend_of, erase_chats
from matcher.runtime.pool.scope import Scope, parse_where
from matcher.runtime.pool.store import MissingPoolError, open_store, reading
from matcher.runtime.pool.store.recordings import Recordings
from matcher.runtime.pool.traffic.replay import REPLAYED, Replay, replaying

logger = logging.getLogger(__name__)

Metadata = Annotated[str | None, Option(metavar="JSON", help='An object, such as {"team": "billing"}')]


def sync(
    location: PoolArgument,
    data: Annotated[list[Path], Argument(help="All the canned replies that the pool should have")],
    dry_run: DryRun = False,
    replay: Replayed = REPLAYED,
    where: Where = None,
    tenant_key: TenantKey = None,
    force: Force = False,
    model: Model = None,
    device: DeviceName = "auto",
    columns: Columns = None,
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    format: Format = None,
    as_json: AsJson = False,
) -> None:
    """Make the canned replies equal to the file, all or none. Mined replies stay."""
    wanted, given = parse_where(where), layout(columns, None, None, encoding, skip_bad_rows, format)
    contents = read_contents(data, for_tenants(given, location, tenant_key, *wanted))
    if contents.chats:
        raise InputError("sync takes canned replies, and these files hold chats; use `matcher pool add` for those")
    if all(reply.min_chats for reply in contents.replies):
        raise InputError("these files hold no canned replies, so a sync would remove them all; use `pool remove`")
    if contents.bad_rows:
        logger.warning("no reply is removed, since a skipped row may hold it")
    replayed = Replay()
    if dry_run:
        try:
            with closing(open_store(location, create=False)) as store, reading(store) as lookup:
                changes, _ = syncing.plan(lookup, contents, wanted)
                is_recorded = any(Recordings(part).page()[0] for part in lookup.parts())
            if is_recorded and replay:
                replayed = _replay_sync(location, contents, wanted, model, device, replay)
        except MissingPoolError:
            changes = syncing.Changes(added=[reply.id for reply in contents.replies if not reply.min_chats])
    else:
        with (
            open_pool(location, model, device, create=True, tenant_key=tenant_key) as pool,
            showing_progress(pool, "indexing"),
            backend_of(pool).writing("sync") as writer,
        ):
            changes = syncing.sync(writer, contents, wanted, force)
    if as_json:
        print_json(asdict(changes) | ({"replay": replayed} if replayed.conversations else {}))
    else:
        _print_changes(changes, replayed, dry_run)


def _replay_sync(
    location: str, contents: Contents, where: dict[str, Any], model: Path | None, device: str, most: int
) -> Replay:
    with (
        open_pool(location, model, device) as pool,
        showing_progress(pool, "replaying"),
        backend_of(pool).trying() as writer,
        replaying(backend_of(pool).store, writer, where, most) as replay,
    ):
        syncing.sync(writer, contents, where, force=True)
        writer.work.finish()
    return replay


def update(
    location: PoolArgument,
    id: Annotated[str, Argument(help="The reply's id")],
    text: str | None = None,
    questions: Annotated[list[str] | None, Option("--question", help="One to add; once for each")] = None,
    counterexamples: Annotated[list[str] | None, Option("--counterexample", help="One to add; once for each")] = None,
    dropped: Annotated[list[str] | None, Option("--drop", help="A question or a counterexample to take out")] = None,
    replace_questions: Annotated[bool, Option("--replace-questions", help="Keep only those that are given")] = False,
    replace_counterexamples: Annotated[bool, Option("--replace-counterexamples", help="The same, for those")] = False,
    blanks: Annotated[list[str] | None, Option("--blank", help="A placeholder's name; '' for none")] = None,
    metadata: Metadata = None,
    where: Where = None,
    revision: Annotated[int | None, Option(help="Refuse the edit if the reply has changed since this one")] = None,
    model: Model = None,
) -> None:
    """Change a reply, and print it."""
    wanted, unwanted = parse_where(where), set(dropped or ())
    fields: dict[str, Any] = {"blanks": list(filter(None, blanks))} if blanks else {}
    with open_pool(location, model, "cpu") as pool:
        entry = pool.get(id, where=wanted)
        if entry is None:
            raise InputError(f"the pool has no reply with the id {id!r}; add it first")
        if absent := unwanted.difference(entry.questions, entry.counterexamples):
            raise InputError(f"the reply {id!r} has no question or counterexample {min(absent)!r}")
        for name, stored, given, replaces in (
            ("questions", entry.questions, questions or [], replace_questions),
            ("counterexamples", entry.counterexamples, counterexamples or [], replace_counterexamples),
        ):
            if not all(given) and not replaces:
                raise InputError(f"an empty text adds nothing; to take out all the {name}, give --replace-{name}")
            if given or replaces or unwanted.intersection(stored):
                fields[name] = [*(text for text in stored if not replaces and text not in unwanted), *given]
        based_on = entry.revision if revision is None else revision
        print_json(pool.update(id, text=text, metadata=_metadata(metadata), where=wanted, revision=based_on, **fields))


def feedback(
    location: PoolArgument,
    messages: MessageTexts = None,
    reply_id: Annotated[str | None, Option(help="The reply that was suggested")] = None,
    accepted: Annotated[bool | None, Option("--accepted/--rejected", help="What the agent did with it")] = None,
    text: Annotated[str | None, Option(help="What was sent instead")] = None,
    chat_id: Annotated[str | None, Option(help="Erasing this chat erases the feedback too")] = None,
    metadata: Metadata = None,
    where: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="The tenant, as part of the metadata")] = None,
    model: Model = None,
) -> None:
    """Record what an agent did with a suggestion, and print the feedback's id."""
    if not messages:
        raise InputError("give the conversation with -m, once for each message")
    tenant = _metadata(metadata)
    if where:
        tenant = Scope(None, parse_where(where)).placed(read_metadata(tenant or {}, "--metadata"))
        if tenant is None:
            raise InputError("--where and --metadata give one key different values")
    with open_pool(location, model, "cpu") as pool:
        print(
            pool.feedback(messages, reply_id=reply_id, accepted=accepted, text=text, chat_id=chat_id, metadata=tenant)
        )


def remove(
    location: PoolArgument,
    ids: Annotated[list[str] | None, Argument(help="The ids of replies")] = None,
    chats: Annotated[
        list[str] | None,
        Option("--chat", metavar="ID", help="Erase everything that this chat, feedback or recording added"),
    ] = None,
    all_feedback: Annotated[bool, Option("--all-feedback", help="Erase all feedback")] = False,
    all_recorded: Annotated[bool, Option("--all-recorded", help="Erase all recorded conversations")] = False,
    erase: Annotated[bool, Option("--erase", help="Take canned replies out of the history too")] = False,
    where: Where = None,
    model: Model = None,
) -> None:
    """Remove replies, or erase chats and feedback."""
    if not ids and not chats and not all_feedback and not all_recorded:
        raise InputError("name the replies to remove, or a chat with --chat")
    wanted = parse_where(where)
    with open_pool(location, model, "cpu") as pool:
        if ids:
            print(f"Removed {pool.remove(ids, where=wanted, erase=erase)} of {len(ids)} replies.")
        if all_feedback:
            with backend_of(pool).writing("erase") as writer:
                count = erasure.erase_feedback(writer, wanted)
            print(f"Erased {count:,} pieces of feedback.")
        if all_recorded:
            with backend_of(pool).writing("erase") as writer:
                count = erasure.erase_recordings(writer, wanted)
            print(f"Erased {count:,} recorded conversations.")
        if chats:
            erased = erase_chats(pool, read_ids(chats, "--chat"), wanted)
            print(f"Erased {erased.found} of {len(chats)} chats.")
            if erased.unknown:
                unknown = ", ".join(map(repr, erased.unknown))
                raise InputError(f"the pool has never had a chat or feedback with the id {unknown}; check the id")


def _metadata(option: str | None) -> Any:
    try:
        return None if option is None else json.loads(option)
    except (ValueError, RecursionError):
        raise InputError('--metadata takes a JSON object, such as {"team": "billing"}') from None


def _print_changes(changes: syncing.Changes, replay: Replay, dry_run: bool) -> None:
    lines = {id: f"+ {id}" for id in changes.added}
    lines |= {id: f"~ {id} ({', '.join(fields)})" for id, fields in changes.changed.items()}
    for id, line in (lines | {id: f"- {id}" for id in changes.removed}).items():
        print(plain(line))
        if dry_run:
            print_differences(changes.before.get(id), changes.after.get(id))
    if changes.lost:
        print("It needs --force, since it would undo others' work:" if dry_run else "It was forced to undo this:")
        print(plain("\n".join(f"  {loss}" for loss in changes.lost)))
    print_replay(replay)
    counts = f"{len(changes.added):,} added, {len(changes.changed):,} changed, {len(changes.removed):,} removed"
    print(f"{counts}, {changes.unchanged:,} unchanged.{' This was a dry run: nothing was stored.' if dry_run else ''}")
