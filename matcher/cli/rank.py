"""`matcher rank` and `matcher explain`."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from matcher.cli.options import AsJson, DeviceName, Encoding, MessageTexts, Model, SkipBadRows
from matcher.cli.output import plain, print_json, print_table
from matcher.data.layout import Layout
from matcher.data.records import Group, read_record
from matcher.data.sources import STANDARD_INPUT, Source
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import Matcher

File = Annotated[Path | None, Argument(help='Lines of {"messages", "candidates"}  [default: standard input]')]
Candidates = Annotated[list[str] | None, Option("--candidate", "-c", help="A candidate reply")]


def rank(
    file: File = None,
    messages: MessageTexts = None,
    candidates: Candidates = None,
    top_k: Annotated[int | None, Option(help="Show only the best few")] = None,
    model: Model = None,
    device: DeviceName = "auto",
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    as_json: AsJson = False,
) -> None:
    """Rank candidate replies to conversations."""
    groups = _read(file, messages, candidates, Layout(encoding=encoding, skip_bad_rows=skip_bad_rows))
    with Matcher.load(model, device=device) as matcher:
        # A pipe gets each answer before its next line is read.
        while batch := list(islice(groups, 32 if file and file.is_file() else 1)):
            ranked = matcher.rank_many([(group.messages, group.candidates) for group in batch], top_k=top_k)
            for group, results in zip(batch, ranked, strict=True):
                if as_json:
                    print_json({"results": results})
                else:
                    print(f"> {plain(group.turns[-1].text)}")
                    rows = ((r.index, r.score, r.probability, r.text) for r in results)
                    print_table(("index", "score", "probability", "reply"), rows)


def explain(
    out: Annotated[Path, Option(metavar="FILE", help="The HTML page to write")],
    file: File = None,
    messages: MessageTexts = None,
    candidates: Candidates = None,
    model: Model = None,
    device: DeviceName = "auto",
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
) -> None:
    """Write a page of why a reply scored as it did. Of several candidates, it explains the best."""
    from matcher.reports.explanation import write_explanation

    group = next(_read(file, messages, candidates, Layout(encoding=encoding, skip_bad_rows=skip_bad_rows)), None)
    if group is None or not group.candidates:
        raise InputError("there is no candidate to explain; give one with -c")
    with Matcher.load(model, device=device) as matcher:
        best = matcher.rank(group.messages, group.candidates)[0]
        write_explanation(matcher, group.messages, best.text, out)
    print(out)


def _read(
    file: Path | None, messages: list[str] | None, candidates: list[str] | None, layout: Layout
) -> Iterator[Group]:
    given = bool(messages or candidates)
    if (given and (file or not messages or not candidates)) or (not given and not file and sys.stdin.isatty()):
        raise InputError("give either a file of groups, or messages with -m and candidates with -c")
    inline = [read_record({"messages": messages, "candidates": candidates})] if given else None
    for number, record in enumerate(inline or Source(file or STANDARD_INPUT, layout, once=True), 1):
        if not isinstance(record, Group):
            raise InputError(f'record {number:,} has no "candidates" to rank; for whole chats, use `matcher evaluate`')
        yield record
