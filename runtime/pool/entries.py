"""What a pool holds: replies, chats and feedback, checked and brought into one form."""

import hashlib
import json
import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

from ..checks import as_list, check_count, check_range, describe
from ..errors import InputError
from ..results import PoolEntry
from ..text.messages import MAX_CHARACTERS, Turn, check_length, read_texts, well_formed
from .conversation import last_request
from .placeholders import names_in

MAX_ID = 200
MAX_DEPTH = 32  # of metadata
OPENING = 100  # characters of a reply that are indexed for a search by prefix
FIELDS = ("text", "questions", "counterexamples", "metadata", "blanks")
_KEYS = {"id", *FIELDS, "count", "min_chats", "history", "revision", "tenant", "for_review"}
_MOST_TIMES = 1_000_000  # that one chat can use a reply
WRITTEN = "written"  # the verdict for a reply that an agent sent instead, beside "accepted" and "rejected"
KEPT_CHARACTERS = 1000  # of each turn of feedback

Tags = tuple[tuple[str, ...], ...]  # a filter: a reply needs one tag of each group


class Source(IntEnum):
    """Who gives replies whole. Each knows nothing of what those before it have done, nor of updates."""

    PROGRAM, EXPORT, FILE = range(3)


class Use(NamedTuple):
    """One chat's use of a reply. Feedback that wrote the reply has one too, of 0 times."""

    chat: str
    times: int
    answered: tuple[str, ...]


@dataclass(frozen=True)
class NewReply:
    id: str
    text: str
    questions: tuple[str, ...] = ()
    metadata: dict[str, Any] = field(default_factory=dict)
    # 0 makes it canned. None edits a stored reply with this id: a mined one stays mined, and keeps its placeholders.
    min_chats: int | None = 0
    history: tuple[Use, ...] = ()
    counterexamples: tuple[str, ...] = ()
    blanks: tuple[str, ...] = ()
    for_review: bool = False  # whether it is text from feedback that is not to be given yet
    # The rest says where it came from, if that was a pool.
    was_stored: bool = False
    revision: int | None = None
    tenant: dict[str, Any] | None = None


def as_edit(reply: NewReply, min_chats: int, blanks: Sequence[str]) -> NewReply:
    """A reply as it replaces a stored one, which has this `min_chats` and these `blanks`."""
    if reply.min_chats is not None:
        return reply
    kept = tuple(name for name in names_in(reply.text) if name in blanks) if min_chats else ()
    return replace(reply, min_chats=min_chats, blanks=reply.blanks or kept)


class ChatRecord(NamedTuple):
    """What is kept of a chat, beside its uses."""

    id: str
    digest: str | None
    metadata: dict[str, Any]

    @property
    def parts(self) -> list[str]:
        """The digest of each part that it came in. Format 1 kept none."""
        return (self.digest or "").split()


class Judgement(NamedTuple):
    """One verdict on one reply, as it is stored and exported."""

    id: str
    chat: str | None
    reply: str
    verdict: str
    turns: tuple[Turn, ...]
    metadata: dict[str, Any]
    key: int = 0  # once it is stored. A later verdict has a higher one.

    @property
    def message(self) -> str:
        """What later messages are compared with."""
        return shortened(last_request(self.turns))


@dataclass(frozen=True)
class Calibration:
    model: str  # its fingerprint
    where: dict[str, Any]  # the filter that it is for, beside the tenant
    weights: Any  # as JSON gives them

    @property
    def name(self) -> str:
        return f"{self.model} {digest(canonical(self.where))}"


def shortened(text: str, most: int = KEPT_CHARACTERS) -> str:
    """The start and the end, which are what a model reads."""
    half = most // 2
    return storable(text if len(text) <= most else f"{text[: half - 1]} {text[-half:]}")


def without_quotes(turns: Iterable[tuple[int, str]], quotes: Container[str]) -> tuple[Turn, ...]:
    """The turns that feedback keeps, with a mark in place of each removed reply."""
    return tuple(Turn(speaker, "(removed)" if text.strip() in quotes else text) for speaker, text in turns)


def storable(text: str) -> str:
    return well_formed(text).replace("\0", "\ufffd")


def digest(text: str) -> str:
    """The id of a reply that was given none."""
    return hashlib.blake2b(storable(text).strip().encode(), digest_size=10).hexdigest()


def folded(text: str) -> str:
    """Text as a search by prefix compares it: in any case, with any apostrophe, and however it is spaced."""
    plain = unicodedata.normalize("NFKC", storable(text)).casefold().replace("\u2019", "'")
    return " ".join(plain.split())


def opening(text: str) -> str:
    return folded(text[: 4 * OPENING])[:OPENING]


def read_id(value: object, name: str = "id") -> str:
    if isinstance(value, bool) or not isinstance(value, str | int) or not 0 < len(str(value)) <= MAX_ID:
        raise InputError(f"{name} must be a string of 1 to {MAX_ID} characters, not {describe(value)}")
    return storable(str(value))


def read_ids(values: object, name: str) -> list[str]:
    return [read_id(value, f"{name}[{place}]") for place, value in enumerate(as_list(values, name, "ids"))]


def read_reply(value: object) -> NewReply:
    if isinstance(value, NewReply):
        return value
    if isinstance(value, PoolEntry):
        value = {name: getattr(value, name) for name in ("id", *FIELDS, "count", "revision")}
    reply = {"text": value} if isinstance(value, str) else value
    if not isinstance(reply, Mapping):
        raise InputError(f"a reply must be a string or an object with a text, not {describe(reply)}")
    if unknown := reply.keys() - _KEYS:
        raise InputError(
            f"a reply has the unknown key {describe(min(map(str, unknown)))}; "
            "it takes id, text, questions, counterexamples, blanks and metadata, so put anything else inside metadata"
        )
    text = reply.get("text")
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"a reply's text must be a string that is not blank, not {describe(text)}")
    check_length(text, "a reply's text", MAX_CHARACTERS)
    history = read_history(reply.get("history") or ())
    return NewReply(
        id=digest(text) if reply.get("id") is None else read_id(reply["id"]),
        text=storable(text),
        questions=_clean_texts(reply.get("questions") or (), "questions"),
        metadata=read_metadata({} if reply.get("metadata") is None else reply["metadata"], "metadata"),
        min_chats=_read_min_chats(reply, history),
        history=history,
        counterexamples=_clean_texts(reply.get("counterexamples") or (), "counterexamples"),
        blanks=_read_blanks(reply.get("blanks") or (), text),
        for_review=reply.get("for_review") is True,
        was_stored="count" in reply,
        revision=reply.get("revision"),
        tenant=read_tenant(reply),
    )


def read_tenant(record: Mapping[str, Any]) -> dict[str, Any] | None:
    """Whose a record of an export is, as a filter. None unless its pool had a tenant key."""
    if "tenant" not in record:
        return None
    if not isinstance(record["tenant"], Mapping) or len(record["tenant"]) != 1:
        raise InputError("tenant belongs to an export; put a reply's tenant inside metadata")
    return read_metadata(record["tenant"], "tenant")


def read_history(history: object) -> tuple[Use, ...]:
    """What an export says of the chats that used a reply."""
    uses = {}
    for use in as_list(history, "history", "objects"):
        if not isinstance(use, Mapping):
            raise InputError(f"history must hold objects as an export writes them, not {describe(use)}")
        check_count(use.get("times"), "history's times", minimum=0)
        check_range(use["times"], "history's times", 0, _MOST_TIMES)
        chat = read_id(use.get("chat"), "history's chat")
        uses[chat] = Use(chat, use["times"], _clean_texts(use.get("answered", ()), "answered"))
    return tuple(uses.values())


def read_metadata(metadata: object, name: str) -> dict[str, Any]:
    if not isinstance(metadata, Mapping) or not all(isinstance(key, str) for key in metadata):
        raise InputError(f"{name} must be an object with string keys, not {describe(metadata)}")
    _check_depth(metadata, name)
    try:
        text = json.dumps(dict(metadata), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name} must hold only JSON values ({error})") from None
    check_length(text, name, MAX_CHARACTERS)
    return json.loads(text)


def canonical(value: Any) -> str:
    """A JSON value in one spelling, for comparing. Python alone takes 1 for true."""
    return json.dumps(value, sort_keys=True)


def differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The keys whose values differ. A missing one counts as None."""
    return [key for key in {**before, **after} if canonical(before.get(key)) != canonical(after.get(key))]


def tags_of(metadata: Mapping[str, Any]) -> Tags:
    """For each key, the tag of its value, or the tags of a list's items."""
    return tuple(
        tuple({_tag(name, item) for item in (value if isinstance(value, list) else [value])})
        for name, value in metadata.items()
    )


def _tag(name: str, value: Any) -> str:
    whole = isinstance(value, float) and value.is_integer()
    return digest(canonical([name, int(value) if whole else value]))


def _check_depth(metadata: Mapping[str, Any], name: str) -> None:
    """What nests too deeply could be stored, and then not be written as JSON again."""
    level: list[Any] = [metadata]
    for _ in range(MAX_DEPTH):
        items = (item for value in level for item in (value.values() if isinstance(value, Mapping) else value))
        level = list({id(item): item for item in items if isinstance(item, Mapping | list | tuple)}.values())
        if not level:
            return
    raise InputError(f"{name} nests more than {MAX_DEPTH} levels deep; flatten it, or store it as a string")


def _read_min_chats(reply: Mapping[str, Any], history: tuple[Use, ...]) -> int | None:
    if "min_chats" not in reply:
        return 0 if reply.get("id") is None else None
    check_count(reply["min_chats"], "min_chats", minimum=0)
    if reply["min_chats"] > len(history):
        raise InputError("min_chats belongs to an export, with a history of at least that many chats; leave it out")
    return int(reply["min_chats"])


def _read_blanks(blanks: object, text: str) -> tuple[str, ...]:
    declared, present = set(read_texts(blanks, "blanks")), names_in(text)
    if absent := declared.difference(present):
        raise InputError(f"blanks names {describe(min(absent))}, which the text does not hold in braces")
    return tuple(name for name in present if name in declared and " " not in name)  # spaces part them in the store


def _clean_texts(values: object, name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(storable(text) for text in read_texts(values, name) if text.strip()))
