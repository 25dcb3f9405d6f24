"""The formats and the kinds of table, and how a file is matched with them."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from matcher.data.files.streams import DataFile, OpenFile
from matcher.data.files.tally import ChoiceNeededError, Tally, counted
from matcher.data.formats import (
    benchmark_files,
    csv_files,
    excel_files,
    html_files,
    json_files,
    markdown_files,
    parquet_files,
    text_files,
    yaml_files,
)
from matcher.data.layout import Layout
from matcher.data.records import Conversation, ExportRecord, Group, Item, Labelled, is_for_pool
from matcher.data.tables import canned_replies, chat_logs, exchange_logs
from matcher.data.tables.chat_detection import is_chat_log
from matcher.data.tables.table import Table
from matcher.runtime.errors import InputError
from matcher.runtime.pool.approval import NOT_APPROVED, is_draft
from matcher.runtime.pool.entries import NewReply, digest
from matcher.runtime.pool.placeholders import needs_values
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import ASSISTANT

logger = logging.getLogger(__name__)


class Format(Protocol):
    """A module that reads one kind of file."""

    def fits(self, file: OpenFile) -> bool:
        """Whether the file is of this kind, by its `magic`, `first_line` or `head`."""

    def read(self, file: OpenFile) -> Iterator[Item | Table]:
        """Set `file.tally.form`, and give tables, or items that are each read inside `file.tally.row`."""


class TableKind(NamedTuple):
    holds: type
    fits: Callable[[Table], bool]
    read: Callable[[Table], Iterator[Item]]


# In each, the first that fits is taken.
FORMATS: tuple[Format, ...] = (
    excel_files,
    parquet_files,
    html_files,
    yaml_files,
    markdown_files,
    json_files,
    benchmark_files,
    csv_files,
    text_files,
)
TABLE_KINDS = (
    TableKind(Group, benchmark_files.is_ubuntu_v2, benchmark_files.read_ubuntu_v2),
    TableKind(Chat, exchange_logs.fits, exchange_logs.read),
    TableKind(Chat, is_chat_log, chat_logs.read),
    TableKind(Labelled, canned_replies.has_labels, canned_replies.read_labelled),
    TableKind(NewReply, canned_replies.has_replies, canned_replies.read_replies),
)
_NOUNS = {
    Chat: "chat",
    Group: "group",
    Conversation: "conversation",
    Labelled: "labelled conversation",
    NewReply: "canned reply",
    ExportRecord: "other exported record",
}


def read_file(data: DataFile, wanted: tuple[type, ...]) -> Iterator[Item]:
    """A file's items. The first pass that ends logs the detected format and the row counts.

    Args:
        data: The file.
        wanted: The kinds of item that the caller takes.

    Raises:
        InputError: If the file cannot be read, or holds items of another kind.
    """
    with data.open(wanted) as file:
        try:
            yield from checked(_items(file), wanted, file.layout, file.tally)
        except GeneratorExit:
            if data.once:
                file.tally.notes.append("no more was needed")
                _report(data)
            raise
        if file.tally.errors and not file.tally.used:
            place, error = file.tally.bad_rows[0]
            raise InputError(f"every row is bad, such as {data.name}, {place}: {error}")
        if not file.tally.found and not is_for_pool(wanted):
            raise InputError(f"{data.name} holds no messages; {file.tally.summary()}")
        _report(data)


def checked(items: Iterable[Item], wanted: tuple[type, ...], layout: Layout, tally: Tally) -> Iterator[Item]:
    """The items, counted in the tally. Raises `InputError` for one that is not wanted, or two replies with one id."""
    texts: dict[str, str] = {}
    found, answered, templates = tally.found, False, 0
    for item in items:
        if isinstance(item, ExportRecord) and ExportRecord not in wanted and NewReply in wanted:
            tally.skipped["with no reply"] += 1
        elif not isinstance(item, wanted):
            raise _unwanted(tally, type(item), wanted)
        elif isinstance(item, NewReply) and is_draft(item):
            tally.skipped[NOT_APPROVED] += 1
            yield from [item] if is_for_pool(wanted) else []  # it may withdraw a stored reply
        elif isinstance(item, NewReply):
            with tally.checking(tally.place):
                identity, text = layout.identity(item), digest(item.text)
                found["mined reply" if item.min_chats else "canned reply"] += identity not in texts
                templates += identity not in texts and not item.min_chats and needs_values(item.text)
                if texts.setdefault(identity, text) != text:
                    raise InputError(f"the reply {item.id!r} came before with another text; give each its own id")
                found["question"] += len(item.questions)
                found.update(["counterexample"] * len(item.counterexamples))
                yield item
        else:
            found[_NOUNS[type(item)]] += 1
            answered = answered or (isinstance(item, Chat) and any(turn.speaker == ASSISTANT for turn in item.turns))
            yield item
    if templates:
        tally.notes.append(f"{counted(templates, 'reply')} will be given only with values for the placeholders")
    if found["chat"] and not answered:  # some help desks call their agents users
        tally.notes.append("no message is the assistant's (say who that is with --role NAME=assistant)")


def _items(file: OpenFile) -> Iterator[Item]:
    chosen = next((candidate for candidate in FORMATS if candidate.fits(file)), None)
    if chosen is None:
        raise _unrecognised(file)
    for found in chosen.read(file):
        yield from _read_table(found) if isinstance(found, Table) else [found]


def _read_table(table: Table) -> Iterator[Item]:
    wanted = table.file.wanted
    for kind in TABLE_KINDS:
        if kind.holds in wanted and kind.fits(table):
            return kind.read(table)
        if kind.holds is Group and kind.fits(table):
            raise _unwanted(table.file.tally, Group, wanted)
    error = _misplaced_start(table.file) if table.file.tally.form in ("CSV", "TSV") else None
    if error:
        raise error
    if NewReply not in wanted and canned_replies.has_replies(table) and canned_replies.question_columns(table):
        raise _unwanted(table.file.tally, NewReply, wanted)
    # The likeliest reader says which column it lacks.
    if is_for_pool(wanted) or Chat not in wanted:
        return canned_replies.read_replies(table)
    return (canned_replies.read_labelled if Labelled in wanted else chat_logs.read)(table)


def _report(data: DataFile) -> None:
    if not data.reported:
        data.reported, tally = True, data.tally
        contents = ", ".join(counted(count, noun) for noun, count in tally.found.items()) or "nothing"
        logger.info("%s: read as %s with %s; %s", data.name, tally.form, contents, tally.summary())


def _unwanted(tally: Tally, kind: type, wanted: tuple[type, ...]) -> InputError:
    plurals = {Chat: "whole chats", Group: "groups of candidates", Labelled: "labelled conversations"}
    plurals |= {NewReply: "canned replies", ExportRecord: "a pool's export", Conversation: "JSON lines of messages"}
    return InputError(f"{tally.name} holds {plurals[kind]}, and this needs {' or '.join(plurals[k] for k in wanted)}")


def _misplaced_start(file: OpenFile) -> InputError | None:
    for line in file.head:
        if (
            benchmark_files.is_tabbed(line.text)
            or line.text.startswith(('{"', "[{", '["'))
            or line.text.strip() in ("{", "[")
        ):
            return InputError(
                f"{file.tally.name}: the data seem to start at {line.place}, in a format with no header; "
                "remove what is above"
            )
    return None


def _unrecognised(file: OpenFile) -> InputError:
    found = f"{file.tally.name} is in no known format (it starts with {file.first_line.strip()[:40]!r})"
    if is_for_pool(file.wanted):
        return _misplaced_start(file) or ChoiceNeededError(
            f"{found}; what is read is a table with a header, JSON, an FAQ in Markdown or as Q: and A: lines, "
            "Rasa's YAML, a page with FAQPage data, or a .txt file of replies",
            "if each line is a reply, add --format txt",
            "format",
        )
    return _misplaced_start(file) or InputError(
        f"{found}; expected JSON, Excel, Parquet, a table with conversation, speaker and text columns, "
        "or a benchmark file (label, turns and reply between tabs)"
    )
