"""Details, and words that are none, put into any chat. A few thousand written chats alone would be learned by heart."""

import random
import re
from collections import Counter
from collections.abc import Sequence

from matcher.runtime.text.messages import ASSISTANT, USER
from matcher.training.tagger.marked import ANY_DETAIL, UNSURE, MarkedChat, Message, Part
from matcher.training.tagger.swapping import Supply, Swapper

_BARE_KINDS = ("name",) * 5 + ("order", "account", "password", "pin", "username", "address", "phone", "email")
_STRAY_KINDS = ("name",) * 4 + ("phone", "phone", "address", "address", "email", "link", "username")
_PLAIN_WORD = re.compile(r"\b[a-z]{4,}\b")
_LAST_MARKS = re.compile(r"[.!?]*$")
_OTHER_WORDS = 0.04  # the share of a chat's longer words that are swapped for rare ones


def plant(chat: MarkedChat, short_chats: Sequence[MarkedChat], supply: Supply, rng: random.Random) -> MarkedChat:
    chat = [_with_rare_words(message, supply, rng) for message in chat] if rng.random() < 0.5 else list(chat)
    if len(chat) > 3 and short_chats and rng.random() < 0.15:
        place = rng.randrange(len(chat))
        chat[place:place] = Swapper(supply, rng).chat(rng.choice(short_chats))
    if short_chats and rng.random() < 0.5:
        chat = _with_another_sentence(chat, Swapper(supply, rng).chat(rng.choice(short_chats))[0], rng)
    if rng.random() < 0.15:
        place = rng.randrange(len(chat))
        chat[place] = _addressed(chat[place], rng.choice(supply.only_first_names), rng)
    if rng.random() < 0.2:
        place = rng.randrange(len(chat))
        chat[place] = _with_a_stray(chat[place], _made_up(rng.choice(_STRAY_KINDS), supply, rng), rng)
    if rng.random() < 0.2:
        chat.insert(rng.randint(1, len(chat)), _bare_answer(supply, rng))
    return chat


def _with_another_sentence(chat: MarkedChat, other: Message, rng: random.Random) -> MarkedChat:
    """Two details in one message, so that the words beside each say its kind, and not the message as a whole."""
    places = [
        place
        for place, message in enumerate(chat)
        if len(message.parts) > 1 and any(part.is_detail for part in message.parts)
    ]
    if not places or len(other.parts) < 2:
        return chat
    place = rng.choice(places)
    first, second = rng.sample([chat[place].parts, other.parts], 2)
    gap = Part(" " if first[-1].text[-1:] in ".!?" else rng.choice([". ", ", ", " and "]))
    return [*chat[:place], Message(chat[place].speaker, [*first, gap, *second]), *chat[place + 1 :]]


def _made_up(kind: str, supply: Supply, rng: random.Random) -> Part:
    """Nothing around it will say what sort of id it is, so that is not taught."""
    if kind == "name" or not supply.values[kind]:
        names = rng.choice(supply.only_first_names), rng.choice(supply.last_names)
        return Part(rng.choice([names[0], " ".join(names), " ".join(names)]), "name")
    ((_, (part,)),) = Swapper(supply, rng).chat([Message(USER, [Part(rng.choice(supply.values[kind]), kind)])])
    if part.text.lower() in supply.known:
        return Part(part.text, UNSURE)
    return Part(part.text, ANY_DETAIL) if kind in ("order", "account", "password", "pin") else part


def _with_a_stray(message: Message, detail: Part, rng: random.Random) -> Message:
    """Where nothing says that a phone number or the like is the team's, it must count as the customer's."""
    if len(message.parts) != 1 or " " not in message.parts[0].text:
        return message
    words = message.parts[0].text.split(" ")
    place, kind = rng.randint(1, len(words) - 1), message.parts[0].kind
    after = rng.choice([".", "", " " + " ".join(words[place + 1 :])])
    return Message(message.speaker, [Part(" ".join(words[:place]) + " ", kind), detail, Part(after, kind)])


def _with_rare_words(message: Message, supply: Supply, rng: random.Random) -> Message:
    def other(word: re.Match[str]) -> str:
        return rng.choice(supply.no_names) if rng.random() < _OTHER_WORDS else word[0]

    parts = [part if part.kind else Part(_PLAIN_WORD.sub(other, part.text)) for part in message.parts]
    return Message(message.speaker, parts)


def _addressed(message: Message, name: str, rng: random.Random) -> Message:
    """With the other speaker's name at its start or at its end."""
    if not message.parts or message.parts[0].kind or message.parts[-1].kind:
        return message
    named, gap = Part(name, "name" if message.speaker == ASSISTANT else ANY_DETAIL), Part(rng.choice([" ", ", "]))
    if rng.random() < 0.25:
        first = message.parts[0].text
        return Message(message.speaker, [named, gap, Part(first[0].lower() + first[1:]), *message.parts[1:]])
    last = message.parts[-1].text
    words = _LAST_MARKS.sub("", last)
    return Message(message.speaker, [*message.parts[:-1], Part(words), gap, named, Part(last[len(words) :])])


def _bare_answer(supply: Supply, rng: random.Random) -> Message:
    """A customer's message of nothing but details, as after a question that the chat no longer holds."""
    parts = []
    for kind in dict.fromkeys(rng.choices(_BARE_KINDS, k=rng.choice([1, 1, 2, 2, 3]))):
        parts += [_made_up(kind, supply, rng), Part(rng.choice([" ", " ", ", ", " and "]))]
    return Message(USER, parts[:-1])


def with_doubts(chats: Sequence[MarkedChat], supply: Supply) -> list[MarkedChat]:
    """MultiDoGO marks only what its tasks ask for, so an unmarked number or name must not be taught as ordinary."""
    parts = [part for chat in chats for message in chat for part in message.parts]
    uses, marked = Counter(part.text for part in parts), Counter(part.text for part in parts if part.kind)

    def doubted(part: Part, is_short: bool) -> Part:
        word = part.text
        is_id = word.isdigit() and len(word) > 2
        is_name = (
            (word in supply.names and word not in supply.commonest)
            or 5 * marked[word] > uses[word]
            or (is_short and word not in supply.known)
        )
        return Part(word, UNSURE) if not part.kind and (is_id or (word.isalpha() and is_name)) else part

    return [
        [Message(speaker, [doubted(part, len(parts) <= 5) for part in parts]) for speaker, parts in chat]
        for chat in chats
    ]
