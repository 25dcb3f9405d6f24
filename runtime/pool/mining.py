"""Replies mined from chats."""

from collections import defaultdict
from collections.abc import Iterable

from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply, Use, digest, read_id, storable
from matcher.runtime.pool.store import Transaction
from matcher.runtime.pool.writer import Writer
from matcher.runtime.text.chats import Chat, read_chat


def read_chats(chats: Iterable[object]) -> dict[str, Chat]:
    """Chats by id. One without an id is named by what was said in it."""
    named: dict[str, Chat] = {}
    for position, value in enumerate(chats):
        try:
            chat = read_chat(value)
            name = f"{chat.digest():016x}" if chat.id is None else read_id(chat.id)
            if named.setdefault(name, chat).turns != chat.turns:
                raise InputError(f"two different chats have the id {name!r}; give each its own")
        except InputError as error:
            raise InputError(f"chats[{position}]: {error}") from None
    return named


def add_chats(db: Transaction, writer: Writer, chats: dict[str, Chat], min_count: int) -> None:
    texts: dict[str, str] = {}
    histories: dict[str, list[Use]] = defaultdict(list)
    for name, chat in chats.items():
        answered: dict[str, list[str]] = defaultdict(list)
        for (question,), reply in chat.examples(max_turns=1):
            texts.setdefault(key := digest(reply), storable(reply).strip())
            answered[key].append(storable(question.text))
        for key, messages in answered.items():
            histories[key].append(Use(name, len(messages), tuple(dict.fromkeys(messages))))
    writer.forget_chats(list(chats))  # a chat that comes again replaces itself

    # A reply that is stored takes the uses: the oldest with that text, or one that has been reworded since.
    stored = {key: key for (key,) in db.run("SELECT id FROM replies WHERE id IN ?", list(texts))}
    stored |= db.run("SELECT digest, id FROM replies WHERE digest IN ? ORDER BY key DESC", list(texts))
    earlier = dict(db.run("SELECT id, count(*) FROM uses WHERE id IN ? GROUP BY id", list(texts)))
    admitted = (key for key in texts if key not in stored and earlier.get(key, 0) + len(histories[key]) >= min_count)
    writer.put([NewReply(key, texts[key], min_chats=min_count) for key in admitted])
    merged: dict[str, dict[str, Use]] = defaultdict(dict)
    for key, uses in histories.items():
        merged[stored.get(key, key)] |= {use.chat: use for use in uses}
    writer.record_uses({key: list(uses.values()) for key, uses in merged.items()})
