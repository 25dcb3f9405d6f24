"""Plain text, with one canned reply on each line."""

import re
from collections.abc import Iterator

from matcher.data.files import OpenFile
from matcher.data.records import is_for_pool
from matcher.data.speakers import USUAL_SPEAKERS
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply, read_reply
from matcher.runtime.text.messages import ASSISTANT, USER

_OBJECT = re.compile(r"""[\[\s]*\{\s*(["'])\w+\1\s*:""")
_SPEAKER = re.compile(r"[^a-z]{0,40}?([a-z]+)[\]>* ]*[:,;|\t]", re.IGNORECASE)  # perhaps after a time


def fits(file: OpenFile) -> bool:
    return is_for_pool(file.wanted)


def read(file: OpenFile) -> Iterator[NewReply]:
    """The replies. Raises `InputError` for a chat's transcript, whose customers' lines must not be offered."""
    file.form = "text"
    speakers = {USUAL_SPEAKERS.get(found[1].lower()) for line in file.head if (found := _SPEAKER.match(line.text))}
    if {USER, ASSISTANT} <= speakers:
        raise InputError(
            f"{file.tally.name} looks like a chat's transcript, and not like one reply on each line; "
            "give chats as JSON, or as a table with conversation, speaker and text columns"
        )
    for line in file.lines():
        if (text := line.text.strip()) and not text.startswith("```"):
            with file.tally.row(line.place):
                file.check_text(text)
                if _OBJECT.match(text):
                    raise InputError("this is JSON among lines of text; a file of JSON must start with { or [")
                yield read_reply(text)
