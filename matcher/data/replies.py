"""Reading files into a pool: canned replies, chat logs, and a pool's own export."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from matcher.data.files.streams import DataFile
from matcher.data.layout import Layout
from matcher.data.records import ExportRecord
from matcher.data.sources import Source
from matcher.runtime.errors import InputError
from matcher.runtime.pool.approval import is_approved, is_draft
from matcher.runtime.pool.edit.chats import read_chats
from matcher.runtime.pool.edit.contents import Contents, read_record
from matcher.runtime.pool.entries import NewReply, canonical, digest, read_metadata
from matcher.runtime.text.chats import Chat


def read_contents(files: Iterable[Path | DataFile], layout: Layout) -> Contents:
    """What these files hold for a pool. Raises `InputError` for a file that cannot be used."""
    contents, source = Contents(), Source(files, layout)
    for item in source.read(Chat, NewReply, ExportRecord):
        if isinstance(item, Chat):
            contents.chats += read_chats([item])
        elif isinstance(item, NewReply):
            (contents.drafts if is_draft(item) else contents.replies).append(item)
        else:
            contents.records += filter(None, [read_record(item.value)])
    contents.replies, contents.bad_rows = list(merge_replies(contents.replies, layout).values()), source.bad_rows
    return contents


def read_list(path: Path, layout: Layout) -> dict[str, str]:
    """The replies that a pool of this file would give, by their ids. Raises `InputError` if it has none."""
    contents = read_contents([path], layout)
    if contents.chats or not contents.replies:
        found = "chats" if contents.chats else "no replies"
        raise InputError(f"{path} holds {found}; a list is canned replies, as text lines, a table or JSON")
    if len({canonical(reply.tenant) for reply in contents.replies}) > 1:
        raise InputError(f"{path} holds the replies of several tenants; export one of them with --where")
    return {reply.id: reply.text for reply in contents.replies if is_approved(reply.metadata) and not reply.for_review}


def merge_replies(replies: Iterable[NewReply], layout: Layout) -> dict[str, NewReply]:
    """One reply may come once for each of its questions, or for each value of a key in its metadata.

    Raises:
        InputError: If two texts have one id.
    """
    copies = defaultdict(list)
    for reply in replies:
        copies[layout.identity(reply)].append(reply)
    return {identity: _merged(same) if len(same) > 1 else same[0] for identity, same in copies.items()}


def _merged(copies: list[NewReply]) -> NewReply:
    last = copies[-1]
    if len({digest(reply.text) for reply in copies}) > 1:
        raise InputError(f"the reply {last.id!r} has another text in each of two files; give each its own id")
    values = defaultdict(list)
    for reply in copies:
        for key, value in reply.metadata.items():
            values[key].append(value)
    return replace(
        last,
        questions=tuple(dict.fromkeys(text for reply in copies for text in reply.questions)),
        counterexamples=tuple(dict.fromkeys(text for reply in copies for text in reply.counterexamples)),
        blanks=tuple(dict.fromkeys(name for reply in copies for name in reply.blanks)),
        metadata=read_metadata({key: _one_or_all(values[key]) for key in values}, f"the metadata of {last.id!r}"),
    )


def _one_or_all(values: list[Any]) -> Any:
    """The value that all copies have, or else a list of them all, any of which a filter then matches."""
    if all(value == values[0] for value in values):
        return values[0]
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return list({json.dumps(item, sort_keys=True): item for item in items}.values())
