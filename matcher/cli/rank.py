"""`matcher rank` and `matcher explain`."""

import re
import sys
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from matcher.cli.opening import open_pool
from matcher.cli.options import AsJson, DeviceName, Encoding, MessageTexts, Model, SkipBadRows
from matcher.cli.output import plain, print_json, print_table
from matcher.data.files.streams import STANDARD_INPUT
from matcher.data.layout import Layout
from matcher.data.records import Conversation, Group
from matcher.data.replies import read_list
from matcher.data.sources import Source
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher
from matcher.runtime.outputs import check_page
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.text.messages import read_conversation

File = Annotated[Path | None, Argument(help='Lines of {"messages", "candidates"}  [default: standard input]')]
Candidates = Annotated[list[str] | None, Option("--candidate", "-c", help="A candidate reply")]


def rank(
    file: File = None,
    messages: MessageTexts = None,
    candidates: Candidates = None,
    list_file: Annotated[
        Path | None,
        Option("--list", metavar="FILE", help="Replies to rank for every conversation, as `pool add` reads"),
    ] = None,
    top_k: Annotated[int | None, Option(help="Show only the best few")] = None,
    model: Model = None,
    device: DeviceName = "auto",
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    as_json: AsJson = False,
) -> None:
    """Rank candidate replies to conversations."""
    layout = Layout(encoding=encoding, skip_bad_rows=skip_bad_rows)
    rows = _read(file, messages, candidates, layout, has_list=bool(list_file))
    with closing(rows), Matcher.load(model, device=device) as matcher:
        # A reply that was skipped would be missed in every result, so the list has no bad rows.
        prepared = matcher.prepare(read_list(list_file, Layout(encoding=encoding))) if list_file else ()
        # A pipe gets each answer before its next line is read.
        batch_size = 32 if file and file.is_file() else 1
        while batch := list(islice(rows, batch_size)):
            requests = [(row.messages, row.candidates if isinstance(row, Group) else prepared) for row in batch]
            for row, results in zip(batch, matcher.rank_many(requests, top_k=top_k), strict=True):
                if as_json:
                    print_json(_origin(row) | {"results": results})
                else:
                    print(f"> {plain(row.turns[-1].text)}")
                    cells = ((r.id or r.index, r.score, r.probability, r.text) for r in results)
                    print_table(("id" if list_file else "index", "score", "probability", "reply"), cells)
                    if any(result.truncated for result in results):
                        print("Part of the conversation, or of a reply, was not read.")


def explain(
    out: Annotated[Path, Option(metavar="FILE", help="The HTML page to write")],
    file: File = None,
    messages: MessageTexts = None,
    candidates: Candidates = None,
    pool: Annotated[str | None, Option(help="Explain this pool's best reply to the messages")] = None,
    model: Model = None,
    device: DeviceName = "auto",
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
) -> None:
    """Write a page of why a reply scored as it did. Of several candidates, it explains the best."""
    from matcher.reports.explanation import write_explanation

    check_page(out, [file, pool, model])
    if pool is not None:
        if not messages or candidates or file:
            raise InputError("with --pool, give the conversation with -m, and no candidates or file")
        with open_pool(pool, model, device) as opened:
            replies = opened.reply(messages, top_k=1, min_probability=0, allow_blanks=True)
            if not replies:
                raise InputError("the pool has no reply to explain; add some with `matcher pool add`")
            write_explanation(backend_of(opened).matcher, messages, replies[0].text, out, replies[0])
        print(out)
        return
    with closing(_read(file, messages, candidates, Layout(encoding=encoding, skip_bad_rows=skip_bad_rows))) as rows:
        group = next(rows, None)
    if not isinstance(group, Group) or not group.candidates:
        raise InputError("there is no candidate to explain; give one with -c")
    with Matcher.load(model, device=device) as matcher:
        best = matcher.rank(group.messages, group.candidates)[0]
        write_explanation(matcher, group.messages, best.text, out)
    print(out)


def _read(
    file: Path | None, messages: list[str] | None, candidates: list[str] | None, layout: Layout, has_list: bool = False
) -> Generator[Conversation, None, None]:
    """Groups or, for a list, conversations alone."""
    if messages and not file and bool(candidates) != has_list:
        turns = read_conversation(messages)
        yield Group(turns, tuple(candidates)) if candidates else Conversation(turns)
        return
    if messages or candidates or (not file and sys.stdin.isatty()):
        raise InputError("give either a file of groups, or messages with -m and candidates with -c or --list")
    # An error's traceback would otherwise keep the file open, and its report unsaid, until it is collected.
    with closing(Source(file or STANDARD_INPUT, layout, once=True).read(Group, Conversation)) as rows:
        for row in rows:
            if has_list and isinstance(row, Group):
                raise InputError(f'{row.place} has "candidates" of its own; remove them, or drop --list')
            if not has_list and not isinstance(row, Group):
                raise InputError(
                    f'{row.place} has no "candidates" to rank; give --list, or for whole chats use `matcher evaluate`'
                )
            yield row


def _origin(row: Conversation) -> dict[str, object]:
    """What matches a result with its row: the row's id, and its number as a "line", a "row" or an "item"."""
    origin = {} if row.id is None else {"id": row.id}
    found = re.search(r"\b(line|row|item) ([\d,]*\d)", row.place)
    if found:
        origin[found[1]] = int(found[2].replace(",", ""))
    return origin
