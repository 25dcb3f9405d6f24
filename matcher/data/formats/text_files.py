"""Plain text, with one canned reply on each line."""

import re
from collections.abc import Iterator

from matcher.data.fields.transcripts import ADVICE, is_transcript
from matcher.data.files.streams import OpenFile
from matcher.data.records import is_for_pool
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply, read_reply

_MARKUP = re.compile(r"\s*(<\?xml|<!doctype|<html|<table|\{\\rtf|%PDF)", re.IGNORECASE)
_OBJECT = re.compile(r"""[\[\s]*\{\s*(["'])\w+\1\s*:""")


def fits(file: OpenFile) -> bool:
    return is_for_pool(file.wanted) and not _MARKUP.match(file.first_line)


def read(file: OpenFile) -> Iterator[NewReply]:
    """The replies. Raises `InputError` for a chat's transcript, whose customers' lines must not be offered."""
    file.form = "text"
    if is_transcript(line.text for line in file.head):
        raise InputError(f"{file.tally.name} looks like a chat's transcript, and not like replies; {ADVICE}")
    for line in file.lines():
        text = line.text.strip()
        if text and not text.startswith("```"):
            with file.tally.row(line.place):
                file.check_text(text)
                if _OBJECT.match(text):
                    raise InputError("this is JSON among lines of text; a file of JSON must start with { or [")
                yield read_reply(text)
