"""Any data file, told apart by what it holds and not by its name."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from matcher.data.benchmark_files import is_resaved, is_tabbed, is_ubuntu_v2, read_tabbed, read_ubuntu_v2
from matcher.data.exports import missing, read_export
from matcher.data.json_files import read_json
from matcher.data.layout import Layout
from matcher.data.lines import STANDARD_INPUT as STANDARD_INPUT
from matcher.data.lines import located, read_lines
from matcher.data.records import Labelled, Record, read_record
from matcher.data.tables import HEAD_LINES, find_header
from matcher.runtime.checks import as_list
from matcher.runtime.errors import InputError
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import read_conversation

# A file, several files, or chats and groups as they would stand in a JSON Lines file.
Data = str | os.PathLike[str] | Iterable[Any]


class Source:
    """Records that can be read more than once, without holding a file in memory."""

    def __init__(self, data: Data, layout: Layout | None = None, *, once: bool = False) -> None:
        self.layout = layout or Layout()
        self.items = as_list(
            [data] if isinstance(data, str | os.PathLike | Mapping) else data, "data", "files or chats"
        )

    @property
    def names(self) -> list[str]:
        return [Path(item).name for item in self.items if isinstance(item, str | os.PathLike)]

    def parts(self) -> list["Source"]:
        """A source for each file, and one for all that is in memory."""
        files = [Source([item], self.layout) for item in self.items if isinstance(item, str | os.PathLike)]
        others = [item for item in self.items if not isinstance(item, str | os.PathLike)]
        return [*files, Source(others, self.layout)] if others else files

    def chats(self) -> list[Chat]:
        records = list(self)
        chats = [record for record in records if isinstance(record, Chat)]
        if len(chats) < len(records):
            raise InputError("this needs whole chats, and the data holds groups of candidates")
        return chats

    def labelled(self) -> list[Chat | Labelled]:
        """What a pool is measured or calibrated on: whole chats, and conversations labelled with a reply's id."""
        found: list[Chat | Labelled] = []
        for item in self.items:
            values = [item]
            if isinstance(item, str | os.PathLike):
                head, lines = peek(Path(item))
                values = (
                    [v for _, v in read_json(Path(item), lines)] if is_json(head) else Source(item, self.layout).chats()
                )
            for value in values:
                if isinstance(value, Mapping) and "reply" in value:
                    found.append(Labelled(read_conversation(value.get("messages")), value["reply"]))
                else:
                    found += Source([value]).chats()
        return found

    def __iter__(self) -> Iterator[Record]:
        for position, item in enumerate(self.items):
            if isinstance(item, str | os.PathLike):
                records = read_file(Path(item), self.layout)
                if (first := next(records, None)) is None:
                    raise InputError(f"{os.fspath(item)} holds no messages")
                yield from chain([first], records)
            else:
                with located("data", f"item {position}"):
                    record = read_record(item)
                yield record


def peek(path: Path) -> tuple[list[str], Iterator[str]]:
    """A file's first lines, and all of its lines."""
    lines, head = read_lines(path), []
    for line in lines:
        head.append(line)
        if line.strip():
            break
    else:
        raise InputError(f"{path} is empty")
    if not is_json(head):  # a pipe of JSON Lines is answered line by line
        head += islice(lines, HEAD_LINES)
    return head, chain(head, lines)


def is_json(head: list[str]) -> bool:
    return "".join(head).lstrip().startswith(("{", "["))


def read_file(path: Path, layout: Layout) -> Iterator[Record]:
    head, lines = peek(path)
    if is_json(head):
        for place, value in read_json(path, lines):
            with located(path, place):
                record = read_record(value)
            yield record
        return
    with located(path, "the header"):
        header = find_header(head, lambda header: is_ubuntu_v2(header) or not missing(layout, header))
    if header and is_ubuntu_v2(header):
        yield from read_ubuntu_v2(path, lines, header)
    elif header:
        yield from read_export(path, lines, header, layout)
    elif is_tabbed(first := next(line for line in head if line.strip())) or (
        first.strip().count("\t") >= 2 and any(map(is_tabbed, head))  # a bad first label is reported as one
    ):
        yield from read_tabbed(path, lines)
    else:
        raise InputError(_unrecognised(path, head, layout))


def _unrecognised(path: Path, head: list[str], layout: Layout) -> str:
    for number, line in enumerate(head, 1):
        if is_tabbed(line) or line.startswith(("{", "[")):
            return f"{path}: the data seem to start at line {number}, in a format with no header; remove what is above"
    if all(is_resaved(line) for line in head if line.strip()):
        return f"{path} seems to be a benchmark file saved as CSV; it needs tabs between its cells, and no quoting"
    header = find_header(head, lambda header: len(missing(layout, header)) < 3)
    if header := header or find_header(head, lambda header: len(header.titles) >= 3):
        kind = missing(layout, header)[0]
        titles = ", ".join(title[:30] for title in header.titles[:20])
        return f"{path}, line {header.line}: found no {kind} column among {titles}; name it with --column {kind}=NAME"
    return (
        f"{path} is in no known format; expected JSON Lines, a JSON array of chats, a table with conversation, "
        "speaker and text columns, or a benchmark file (label, turns and reply between tabs)"
    )
