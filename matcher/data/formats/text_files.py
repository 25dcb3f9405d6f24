"""Plain text: an FAQ as Q: and A: lines, or one canned reply on each line."""

import re
from collections.abc import Iterator

from matcher.data.fields.transcripts import ADVICE, is_transcript
from matcher.data.files.streams import OpenFile
from matcher.data.files.tally import ChoiceNeededError
from matcher.data.formats.outlines import ANSWER_LABEL, Heading, labelled_question, read_outline
from matcher.data.records import is_for_pool
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply, read_reply

_MARKUP = re.compile(r"\s*(<\?xml|<!doctype|<html|<table|<\w+>\s*$|\{\\rtf|%PDF)", re.IGNORECASE)
_OBJECT = re.compile(r"""[\[\s]*\{\s*(["'])\w+\1\s*:""")
_STRUCTURES = {
    "headings, as Markdown or a .qna file has": re.compile(r"^#{1,6} \S", re.MULTILINE),
    "nested keys, as YAML has": re.compile(r"^(- )?[a-z_]+:.*\n(?: +|- )(- )?[\w-]+:\s", re.MULTILINE),
}
_TWO_CELLS = re.compile(r'\S\t+\S|[?？]"? ?[,;|]')


def fits(file: OpenFile) -> bool:
    if has_labels(file):
        return True
    is_text = file.layout.format == "txt" or (file.suffix == ".txt" and not _MARKUP.match(file.first_line))
    return is_text and is_for_pool(file.wanted)


def has_labels(file: OpenFile) -> bool:
    """Whether the file is an FAQ of Q: and A: lines."""
    lines = [line.text for line in file.head]
    first = next(_questions(lines), None)
    return first is not None and any(map(ANSWER_LABEL.match, [first.opening, *lines[first.body :]]))


def read(file: OpenFile) -> Iterator[NewReply]:
    """The replies. Raises `InputError` for text whose lines are not replies, such as a chat's transcript."""
    if has_labels(file):
        file.tally.form, lines = "Q: and A: lines", file.document().split("\n")
        yield from read_outline(lines, list(_questions(lines)), file.tally)
        return
    file.tally.form = "text"
    if is_transcript(line.text for line in file.head):
        raise InputError(f"{file.tally.name} looks like a chat's transcript, and not like replies; {ADVICE}")
    structure = None if file.layout.format else _structure([line.text[:1000].rstrip() for line in file.head])
    if structure:
        advice = "if each line is a reply, add --format txt; otherwise give a table with a header, or Q: and A: lines"
        file.tally.fail("", ChoiceNeededError(f"this seems to have {structure}", advice, "format"))
    for line in file.lines():
        text = line.text.strip()
        if text and not text.startswith("```"):
            with file.tally.row(line.place):
                file.check_text(text)
                if _OBJECT.match(text):
                    raise InputError("this is JSON among lines of text; a file of JSON must start with { or [")
                yield read_reply(text)


def _questions(lines: list[str]) -> Iterator[Heading]:
    return filter(None, (labelled_question(lines, index) for index in range(len(lines))))


def _structure(head: list[str]) -> str | None:
    """What shows that a file's lines are not each a reply."""
    lines, text = list(filter(None, head)), "\n".join(head) + "\n"
    if 2 * sum(bool(_TWO_CELLS.search(line)) for line in lines) > len(lines):
        return "two columns, whose header is missing"
    blocks = [block.split("\n") for block in re.split(r"\n{2,}", text.strip())]
    answered = [block for block in blocks if block[1:] and block[0].endswith(("?", "？"))]
    asks = "".join("Q" if line.endswith(("?", "？")) else "A" for line in lines)
    if (len(answered) > 1 and 2 * len(answered) > len(blocks)) or re.fullmatch("A?(QA){3,}Q?", asks):
        return "questions above their answers"
    return next((name for name, pattern in _STRUCTURES.items() if pattern.search(text)), None)
