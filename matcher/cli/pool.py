"""`matcher pool`."""

import logging
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from matcher.cli import pool_calibration, pool_edits, pool_export, pool_history, pool_masking, pool_traffic
from matcher.cli.opening import for_tenants, open_pool, showing_progress
from matcher.cli.options import (
    AsJson,
    Columns,
    DateOrder,
    DeviceName,
    DryRun,
    Encoding,
    Force,
    Format,
    Model,
    PoolArgument,
    Roles,
    SkipBadRows,
    TenantKey,
    Where,
    layout,
)
from matcher.cli.output import plain, print_differences, print_json, print_table
from matcher.data.files.tally import counted
from matcher.data.replies import read_contents
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.edit import exports
from matcher.runtime.pool.edit.contents import Contents
from matcher.runtime.pool.edit.imports import MIN_COUNT, Loading, preview
from matcher.runtime.pool.edit.tenant_key import set_tenant_key
from matcher.runtime.pool.pool import Pool, add_contents, backend_of, model_for
from matcher.runtime.pool.scope import parse_where
from matcher.runtime.pool.store import MissingPoolError, open_store, reading
from matcher.runtime.pool.traffic.replay import REPLAYED, replaying
from matcher.runtime.termination import cleanup_on_termination

logger = logging.getLogger(__name__)
app = typer.Typer(help="Keep a pool of replies.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def add(
    location: PoolArgument,
    data: Annotated[list[Path], Argument(help="Chat logs; or canned replies as a table, JSON, Markdown or text")],
    min_count: Annotated[int, Option(min=1, help="Keep out mined replies that fewer chats have used")] = MIN_COUNT,
    keep: pool_masking.Keep = None,
    mask: pool_masking.Mask = None,
    keep_details: Annotated[bool, Option("--keep-details", help="Store customers' details, unmasked")] = False,
    dry_run: DryRun = False,
    replay: pool_traffic.Replayed = REPLAYED,
    where: Where = None,
    tenant_key: TenantKey = None,
    force: Force = False,
    model: Model = None,
    device: DeviceName = "auto",
    columns: Columns = None,
    roles: Roles = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    format: Format = None,
) -> None:
    """Add replies, all or none. The pool is made if it is not there."""
    options = Loading(parse_where(where), True, force, min_count, keep_details, pool_masking.read_rules(keep, mask))
    given = layout(columns, roles, date_order, encoding, skip_bad_rows, format)
    contents = read_contents(data, for_tenants(given, location, tenant_key, *options.where))
    if contents.chats and min_count > 1:
        logger.info("a reply is stored once %d chats have used it; --min-count changes that", min_count)
    if dry_run:
        _try_add(location, contents, options, tenant_key, model, device, replay)
        return
    with open_pool(location, model, device, create=True, tenant_key=tenant_key) as pool:
        with showing_progress(pool, "indexing"):
            add_contents(pool, contents, options)
        print(
            f"Read {len(contents.replies):,} replies and {len(contents.chats):,} chats; the pool holds {len(pool):,}."
        )


def _try_add(
    location: str,
    contents: Contents,
    options: Loading,
    tenant_key: str | None,
    model: Path | None,
    device: str,
    most: int,
) -> None:
    """A pool that is not there is not made, and an old one is not migrated."""
    with ExitStack() as stack:
        matcher = stack.enter_context(Matcher.load(model_for(location, model), device=device))
        try:
            store = open_store(location, create=False)
        except MissingPoolError:
            stack.enter_context(cleanup_on_termination())
            store = open_store(Path(stack.enter_context(TemporaryDirectory()), "pool.db"), create=True)
        pool = stack.enter_context(Pool(store, matcher))
        with showing_progress(pool, "indexing"), backend_of(pool).trying() as writer:
            writer = writer if tenant_key is None else set_tenant_key(writer, tenant_key)
            with replaying(store, writer, dict(options.where), most) as replay:
                replies = preview(writer, contents, options)
    for reply in replies:
        name = f"{reply['tenant']}/{reply['id']}" if "tenant" in reply else reply["id"]
        uses = f"  ({counted(reply['chats'], 'chat')})" if reply["chats"] else ""
        fields = {"text": reply["text"], "question": reply["questions"], "answers": reply["answered"]}
        print(plain(f"{'-' if 'removed' in reply else '+'} {name}{uses}"))
        print_differences(*((fields, None) if "removed" in reply else (None, fields)))
    pool_traffic.print_replay(replay)
    gone = sum("removed" in reply for reply in replies)
    print(f"{len(replies) - gone:,} new or changed, {gone:,} removed. This was a dry run: nothing was stored.")


for command in (pool_edits.sync, pool_edits.update, pool_edits.remove, pool_edits.feedback, pool_masking.mask):
    app.command()(command)
app.command()(pool_history.history)
app.command()(pool_history.restore)
app.command()(pool_traffic.gaps)
app.command()(pool_traffic.sample)


@app.command("list")
def list_replies(
    location: PoolArgument,
    limit: Annotated[int | None, Option(min=0, help="Show at most this many")] = None,
    where: Where = None,
    review: Annotated[bool, Option("--review", help="Show the text from feedback that waits for review")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the replies."""
    with closing(open_store(location, create=False)) as store:
        with reading(store) as lookup:
            keys = list(filter(None, [lookup.scope.tenant_key]))
        entries = islice(exports.listed_entries(store, parse_where(where), review), limit)
        if as_json:
            for entry in entries:
                print_json(entry)
        else:
            rows = ((*map(entry.metadata.get, keys), entry.id, entry.count, entry.text) for entry in entries)
            print_table((*map(plain, keys), "id", "count", "reply"), rows)


app.command()(pool_export.export)


@app.command()
def reindex(
    location: PoolArgument,
    model: Model = None,
    device: DeviceName = "auto",
    drop_others: Annotated[bool, Option("--drop-others", help="Delete the vectors of all other models")] = False,
) -> None:
    """Index the pool for a model. Other models can go on using it."""
    with (
        Matcher.load(model_for(location, model), device=device) as matcher,
        Pool(open_store(location, create=False), matcher) as pool,
    ):
        with showing_progress(pool, "indexing"), backend_of(pool).writing("reindex") as writer:
            writer.work.reindex()
            writer.work.note_model()
            if drop_others:
                writer.work.drop_other_models()
        print(f"{len(pool):,} replies are indexed for the model {matcher.fingerprint}.")


app.command()(pool_calibration.calibrate)
