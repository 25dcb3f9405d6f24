"""Chats whose details are marked, and the two kinds of file that hold them."""

import gzip
import json
import re
from pathlib import Path
from typing import NamedTuple

from matcher.runtime.errors import InputError
from matcher.runtime.masking.tagger import TAGS
from matcher.runtime.text.messages import ASSISTANT, USER, Turn

UNSURE = "?"  # the kind of a part that may or may not be a detail, and teaches nothing
ANY_DETAIL = "*"  # that of a detail whose kind cannot be told
TEAM, BRAND = "team", "brand"  # no details, though they look like some
_MARK = re.compile(r"\{(\w+)\|([^{}]+)\}")
_SPEAKERS = {"u: ": USER, "a: ": ASSISTANT}
# Its chats lack the agents' questions, so nothing in them tells one kind of id from another.
_MULTIDOGO_KINDS = {"name": "name", "address": "address", "email_address": "email", "phone_number": "phone"}


class Part(NamedTuple):
    text: str
    kind: str = ""

    @property
    def is_detail(self) -> bool:
        return self.kind in (*TAGS[1:], ANY_DETAIL)


class Message(NamedTuple):
    speaker: int
    parts: list[Part]

    @property
    def turn(self) -> Turn:
        return Turn(self.speaker, "".join(part.text for part in self.parts))


MarkedChat = list[Message]


def read_written(path: Path) -> list[MarkedChat]:
    """A file in the format that `recipes/tagger/README.md` gives."""
    chats: list[MarkedChat] = [[]]
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if not line.strip():
            chats.append([])
            continue
        pieces = _MARK.split(line[3:].replace("\\n", "\n"))
        parts = [Part(pieces[0])]
        for kind, text, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            parts += [Part(text, kind), Part(after)]
        if line[:3] not in _SPEAKERS or any(part.kind not in (*TAGS, TEAM, BRAND) for part in parts):
            raise InputError(f"{path}, line {number}: expected 'u: ' or 'a: ', and then text with marks of known kinds")
        chats[-1].append(Message(_SPEAKERS[line[:3]], [part for part in parts if part.text]))
    return [chat for chat in chats if chat]


def read_multidogo(path: Path) -> dict[str, list[MarkedChat]]:
    """By subject. A line is `{"id": "SUBJECT-N", "messages": [{"text", "details": [[word, kind]]}]}`."""
    subjects: dict[str, list[MarkedChat]] = {}
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            chat = []
            for message in record["messages"]:
                kinds = {word: _MULTIDOGO_KINDS.get(kind, ANY_DETAIL) for word, kind in message["details"]}
                pieces = filter(None, re.split(r"(\s+)", message["text"]))
                chat.append(Message(USER, [Part(piece, kinds.get(piece, "")) for piece in pieces]))
            subjects.setdefault(record["id"].partition("-")[0], []).append(chat)
    return subjects
