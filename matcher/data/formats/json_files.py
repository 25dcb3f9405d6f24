"""JSON Lines, and JSON documents that hold an array."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from matcher.data.fields.columns import COLUMN_NAMES, by_name, column_name
from matcher.data.files.streams import Line, OpenFile
from matcher.data.formats.json_records import MESSAGE_KEYS, is_message, is_record, read_items
from matcher.data.products import faqs, help_desks
from matcher.data.records import Item, is_for_pool
from matcher.data.tables.table import Table, table_of_records
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply

# A canned reply may start with [Name] or {name}, but not like this.
_JSON_START = re.compile(r'\s*(\[[\[\s]*(["\]]|\Z|\{\s*(["}]|\Z))|\{\s*(["}]|\Z))')
_TEXT_KEYS = {*COLUMN_NAMES["text"], *COLUMN_NAMES["reply"], *COLUMN_NAMES["question"]}


def fits(file: OpenFile) -> bool:
    """Whether the file starts as JSON does. Raises `InputError` if it does not, though its name says so."""
    if file.suffix not in (".json", ".jsonl", ".ndjson"):
        return not file.layout.format and bool(_JSON_START.match(file.first_line))
    if is_for_pool(file.wanted) and not file.first_line.lstrip().startswith(("{", "[", '"')):
        raise InputError(f"{file.tally.name} does not start as JSON does; remove what stands before the first {{ or [")
    return file.first_line.lstrip().startswith(("{", "[", '"'))


def read(file: OpenFile) -> Iterator[Item | Table]:
    """The file's records or, where they are flat rows, the table of them."""
    file.tally.form = "JSON Lines"
    records = (found for place, value in _records(file) for found in _as_ours(file, place, value))
    first = next(records, None)
    if first is None:
        return
    place, value = first
    if _is_row(file, value):
        rows = [first, *records]
        keys = {key: None for _, row in rows if isinstance(row, dict) and "messages" not in row for key in row}
        yield table_of_records(file, place, list(keys), rows)
    else:
        yield from read_items(chain([first], records), file.wanted, file.layout, file.tally)


def _as_ours(file: OpenFile, place: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The replies in another product's FAQ, or else the value itself."""
    if NewReply not in file.wanted or not isinstance(value, dict) or "messages" in value:
        yield place, value
    elif faqs.is_intent(value):
        file.tally.form = "JSON intents"
        yield from faqs.read_intent(value, place, file.tally)
    elif pages := faqs.faq_pages(value):
        file.tally.form = "FAQPage data"
        for page in pages:
            yield from faqs.read_faq_page(page, file.tally)
    else:
        yield place, value


def _is_row(file: OpenFile, value: Any) -> bool:
    text_keys = _TEXT_KEYS | {column_name(title) for title in file.layout.columns.values() if title}
    return isinstance(value, dict) and not is_record(value) and any(column_name(key) in text_keys for key in value)


def _records(file: OpenFile) -> Iterator[tuple[str, Any]]:
    """Each record with its place. An array holds records, unless its items are one chat's messages."""
    values = _values(file)
    # An array of strings holds replies only if it is the whole file. Several are chats.
    head = list(islice(values, 2 if is_for_pool(file.wanted) else 0))
    for place, value in chain(head, values):
        value = _unwrapped(file, value)
        if isinstance(value, list) and not _is_chat(file, value, strings_are_messages=len(head) != 1):
            file.tally.form = "JSON"
            for number, item in enumerate(value, 1):
                yield f"item {number:,} of the array at {place}", item
        else:
            yield place, value


def _unwrapped(file: OpenFile, value: Any) -> Any:
    """The records in an object such as {"chats": [...]} or a help desk's answer, or else the value itself."""
    if isinstance(value, list):
        if faqs.faq_pages(value[:20]):  # among the other JSON-LD of a page
            return {"@graph": value}
        is_chatwoot = help_desks.help_desk_of({"payload": value})
        is_one_chat = is_chatwoot and len({str(by_name(message).get("conversationid")) for message in value}) == 1
        return {"payload": value} if is_one_chat else value
    if not isinstance(value, dict) or "messages" in value:
        return value
    tickets, intents = help_desks.tickets_in(value), by_name(value).get("intents")
    if tickets or (isinstance(intents, list) and any(map(faqs.is_intent, intents[:1]))):
        return tickets or intents
    key, inner = next(iter(value.items()), ("", None))
    if len(value) > 1 or not isinstance(inner, list) or help_desks.help_desk_of(value) or faqs.faq_pages(value):
        return value
    return value if key in MESSAGE_KEYS and _is_chat(file, inner, strings_are_messages=True) else inner


def _is_chat(file: OpenFile, items: list[Any], strings_are_messages: bool) -> bool:
    first: Any = items[0] if items else None
    if isinstance(first, str):
        return strings_are_messages
    links = {*COLUMN_NAMES["conversation"], *COLUMN_NAMES["parent"]}
    links.add(column_name(file.layout.columns.get("conversation") or "chat"))
    return is_message(first) and links.isdisjoint(map(column_name, first))


def _values(file: OpenFile) -> Iterator[tuple[str, Any]]:
    lines, started = file.lines(), False
    for line in lines:
        if not line.text.strip():
            continue
        try:
            file.check_text(line.text)
            value = json.loads(line.text)
        except (ValueError, RecursionError) as error:
            if not started and _opens_document(file):
                file.tally.form = "JSON"
                yield from _documents(file, line, "".join(rest.text for rest in chain([line], lines)))
                return
            file.tally.reject(line.place, _cause(error))
        else:
            yield line.place, value
        started = True


def _opens_document(file: OpenFile) -> bool:
    """A first line that is no whole value opens a document of many lines, unless whole objects follow, one a line."""
    below = [line.text.rstrip() for line in file.head if line.text.strip()][1:3]
    whole = all(line.startswith("{") and line.endswith("}") and line.count("{") == line.count("}") for line in below)
    return file.first_line.lstrip().startswith("[") or not whole


def _documents(file: OpenFile, first: Line, text: str) -> Iterator[tuple[str, Any]]:
    """One value, or several in a row as `jq` prints them. Parsing cannot recover from an error."""
    decoder, end, number = json.JSONDecoder(), 0, first.number
    try:
        file.check_text(text)
    except InputError as error:
        raise InputError(f"{file.tally.name}: {error}") from None
    while (start := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
        number += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            number = first.number + error.lineno - 1 if isinstance(error, json.JSONDecodeError) else number
            file.tally.fail(f"line {number:,}", _cause(error))
        yield f"line {number:,}", value
        number += text.count("\n", start, end)


def _cause(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    cause = getattr(error, "msg", "it is nested too deeply, or a number is too long")
    return f"this is not valid JSON ({cause}); fix or remove the line"
