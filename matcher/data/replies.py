"""Files for a pool: canned replies as text lines, a table or JSON; chat logs; and a pool's own export."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from matcher.data.benchmark_files import is_tabbed, is_ubuntu_v2
from matcher.data.exports import missing, read_export
from matcher.data.json_files import read_json
from matcher.data.layout import Layout
from matcher.data.lines import located
from matcher.data.sources import is_json, peek
from matcher.data.tables import Header, find_header, read_rows
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply, digest, read_reply
from matcher.runtime.pool.importing import Contents
from matcher.runtime.results import PoolEntry
from matcher.runtime.text.chats import read_chat

_TEXT = ("reply", "answer", "response", "cannedresponse", "replytext", "text", "replies", "answers", "content", "body")
_QUESTIONS = re.compile(r"(example|sample|user)?(questions?|examples?|quer(y|ies))\d*")
_TABLES = (".csv", ".tsv")
# A spreadsheet runs a cell that starts like this. An apostrophe before it keeps it text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def read_contents(paths: Iterable[Path], layout: Layout) -> Contents:
    contents = Contents()
    for path in paths:
        head, lines = peek(path)
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if is_json(head) and suffix not in (".txt", *_TABLES):
            for place, value in read_json(path, lines, strings_are_messages=False):
                with located(path, place):
                    _add_json(contents, value)
        elif suffix in (".json", ".jsonl"):
            raise InputError(f"{path} does not start as JSON does; remove what stands before the first {{ or [")
        elif header := find_header(head, lambda header: not missing(layout, header)):
            contents.chats += read_export(path, lines, header, layout)
        elif is_tabbed(head[-1]) or find_header(head, is_ubuntu_v2):
            raise InputError(f"{path} holds labelled candidates; a pool takes chats or canned replies")
        elif suffix in _TABLES or find_header(head[:1], lambda h: len(h.titles) > 1 and h.find(_TEXT) is not None):
            for place, reply in _read_table(path, head, lines, layout):
                with located(path, place):
                    _add_reply(contents, read_reply(reply))
        else:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    with located(path, f"line {number:,}"):
                        _add_reply(contents, read_reply(line.strip()))
    return contents


def write_csv(entries: Iterable[PoolEntry], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(["id", "text", "questions", "metadata", "count"])
    for entry in entries:
        questions = "\n".join(" ".join(question.split()) for question in entry.questions)
        cells = entry.id, entry.text, questions, json.dumps(entry.metadata, ensure_ascii=False)
        writer.writerow([*(f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells), entry.count])


def _add_json(contents: Contents, value: Any) -> None:
    if isinstance(value, list) or (isinstance(value, Mapping) and "messages" in value):
        if "candidates" in value:
            raise InputError("this is a group of candidates; a pool takes chats or canned replies")
        contents.chats.append(read_chat(value))
    elif not contents.read_record(value):
        _add_reply(contents, read_reply(value))


def _add_reply(contents: Contents, reply: NewReply) -> None:
    """A reply may come once for each of its questions."""
    if earlier := contents.replies.get(reply.id):
        if digest(earlier.text) != digest(reply.text) or any(
            reply.metadata.get(name, value) != value for name, value in earlier.metadata.items()
        ):
            raise InputError(f"the reply {reply.id!r} came before with other text or metadata; give each its own id")
        questions = tuple(dict.fromkeys(earlier.questions + reply.questions))
        reply = replace(reply, questions=questions, metadata=earlier.metadata | reply.metadata)
    contents.replies[reply.id] = reply


def _read_table(path: Path, head: Sequence[str], lines: Iterable[str], layout: Layout) -> Iterator[tuple[str, Any]]:
    names = [layout.columns["text"]] if layout.columns.get("text") else _TEXT
    with located(path, "the header"):
        # A title such as "Replies" must not pass for a header of one column.
        header = find_header(head, lambda header: sum(map(bool, header.titles)) > 1 and header.find(names) is not None)
        header = header or find_header(head, lambda header: header.find(names) is not None)
        if header is None:
            raise InputError("found no column called reply, answer or text; name it with --column text=NAME")
        if header.find(["role", "speaker", "sender"]) is not None:
            raise InputError("this looks like a chat log without a conversation column; add --column conversation=NAME")
        text, id_column = header.find(names), header.find(["id", "replyid", "answerid"])
    for place, row in read_rows(path, lines, header):
        cells = [cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell for cell in row]
        with located(path, place):
            reply = _read_row(header, cells, text, id_column)
        yield place, reply


def _read_row(header: Header, cells: list[str], text: int | None, id_column: int | None) -> dict[str, Any]:
    reply: dict[str, Any] = {"text": "", "questions": [], "metadata": {}}
    for at, (title, name, cell) in enumerate(zip(header.titles, header.names, cells, strict=True)):
        if not cell or (name == "count" and "metadata" in header.names):  # an export's count comes from chats
            continue
        if at in (text, id_column):
            reply["text" if at == text else "id"] = cell
        elif _QUESTIONS.fullmatch(name):
            reply["questions"] += [question.strip() for question in re.split(r"\n| \| ", cell)]
        elif name == "metadata":
            try:
                reply["metadata"] |= json.loads(cell)
            except (ValueError, TypeError):
                raise InputError('the metadata cell must be a JSON object, such as {"team": "billing"}') from None
        else:
            reply["metadata"][title.strip() or f"column {at + 1}"] = cell
    return reply
