"""Results on standard output."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from matcher.runtime.text.messages import well_formed

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_json(value: object) -> None:
    print(json.dumps(value, default=asdict), flush=True)


def plain(text: str) -> str:
    """The text with control characters replaced, so that it is safe to print to a terminal."""
    return _CONTROL.sub("\ufffd", well_formed(text))


def one_line(text: str, most: int = 120) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[:most]}…"


def print_differences(before: Mapping[str, Any] | None, after: Mapping[str, Any] | None) -> None:
    """The old and the new value of each field, and of a list only the items that went or came."""
    for name in dict.fromkeys([*(before or ()), *(after or ())]):
        old, new = (_items((fields or {}).get(name)) for fields in (before, after))
        for sign, items, others in (("-", old, set(new)), ("+", new, set(old))):
            for item in items:
                if item not in others:
                    print(plain(f"    {sign} {name}: {item}"))


def _items(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value] if value else []
    return [json.dumps(one, ensure_ascii=False) for one in values]


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*(Column(title, overflow="fold") for title in titles), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(f"{cell:.3f}" if isinstance(cell, float) else plain(str(cell))) for cell in row))
    console = Console()
    if console.is_terminal:
        console.print(table)
        return
    # A pipe has no width to wrap to, and no use for padding at the end of a line.
    for line in Console(width=10_000).render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())
