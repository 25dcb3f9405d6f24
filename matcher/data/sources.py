"""Data files and data in memory, as one stream of records."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from matcher.data.files.streams import YAML_SUFFIXES, DataFile
from matcher.data.files.tally import Tally
from matcher.data.formats.json_records import read_items
from matcher.data.layout import Layout
from matcher.data.readers import checked, read_file
from matcher.data.records import Group, Labelled, Record
from matcher.runtime.checks import as_list
from matcher.runtime.text.chats import Chat

# A file, several files, or records as they would stand in a JSON Lines file.
Data = str | os.PathLike[str] | Iterable[Any]


class Source:
    """Records that can be read again and again, one pass after another, without holding a file in memory.

    Each file's format is detected from its content, and logged once with its row counts. Reading raises
    `InputError` for a file that cannot be used.

    Args:
        data: Paths, of which "-" is standard input, and records.
        layout: The user's options for reading the files.
        once: Whether there is only one pass, which may stop early. A pipe is then read as it comes.
    """

    def __init__(self, data: Data, layout: Layout | None = None, *, once: bool = False) -> None:
        self.layout = layout or Layout()
        items = as_list([data] if isinstance(data, str | os.PathLike | Mapping) else data, "data", "files or chats")
        self.items = [
            DataFile(Path(item), self.layout, once) if isinstance(item, str | os.PathLike) else item for item in items
        ]
        yaml_files = [item for item in self.items if isinstance(item, DataFile) and item.suffix in YAML_SUFFIXES]
        if len(yaml_files) > 1:  # Rasa keeps questions and answers in files of their own
            companions = yaml_files[0].companions = yaml_files[1:]
            self.items = [item for item in self.items if item not in companions]

    @property
    def names(self) -> list[str]:
        """The files' names, without their folders."""
        return [Path(item.name).name for item in self.items if isinstance(item, DataFile)]

    @property
    def bad_rows(self) -> int:
        """The number of bad rows that were skipped in the files."""
        return sum(item.tally.warned for item in self.items if isinstance(item, DataFile))

    def parts(self) -> list["Source"]:
        """A source for each file, and one for all that is in memory."""
        files = [Source([item], self.layout) for item in self.items if isinstance(item, DataFile)]
        others = [item for item in self.items if not isinstance(item, DataFile)]
        return [*files, Source(others, self.layout)] if others else files

    def read(self, *wanted: type) -> Generator[Any, None, None]:
        """Items of these kinds from `matcher.data.records`. One of any other kind is an error."""
        tally = Tally("data", self.layout.skip_bad_rows)
        for in_files, run in groupby(enumerate(self.items), key=lambda pair: isinstance(pair[1], DataFile)):
            if in_files:
                for _, file in run:
                    yield from read_file(file, wanted)
            else:
                values = ((f"item {position}", value) for position, value in run)
                yield from checked(read_items(values, wanted, self.layout, tally), wanted, self.layout, tally)

    def chats(self) -> list[Chat]:
        """All of the data, which must be whole chats."""
        return list(self.read(Chat))

    def labelled(self) -> list[Chat | Labelled]:
        """What a pool is measured or calibrated on: whole chats, and conversations labelled with a reply's id."""
        return list(self.read(Chat, Labelled))

    def __iter__(self) -> Iterator[Record]:
        return self.read(Chat, Group)
