"""The data that training draws its pools and conversations from."""

import gzip
import json
import random
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from matcher.runtime.errors import InputError
from matcher.runtime.text.messages import ASSISTANT, USER, Turn, read_conversation

# Some public sets have small talk among their replies. Training adds its own, so there these would be twins.
_SMALL_TALK = {
    *("yes", "no", "maybe", "cancel", "repeat", "greeting", "goodbye", "thank_you"),
    *("openinggreeting", "closinggreeting", "thankyou", "confirmation", "rejection", "contentonly", "outofdomain"),
}


@dataclass(frozen=True)
class Topic:
    """A reply, with the ways to ask for it. Only the written FAQs have more than questions."""

    id: str
    text: str
    questions: list[str]
    from_text: list[str] = field(default_factory=list)  # questions that only the text answers
    subject: str | None = None
    aspect: str | None = None
    follow_ups: list[str] = field(default_factory=list)  # they name the aspect alone
    switches: list[str] = field(default_factory=list)  # they name the subject alone
    offer: str | None = None  # an agent's question, to which "yes" asks for this reply
    refusal: str | None = None  # it has this reply's words, and does not want it
    action: str | None = None  # as in "I want to …"


class Real(NamedTuple):
    """A whole conversation, as a public corpus or a written file has it."""

    turns: tuple[Turn, ...]
    reply: str | None
    shape: str


@dataclass
class Source:
    name: str
    topics: list[Topic]
    unanswered: list[str] = field(default_factory=list)  # on its subject, with no reply
    conversations: list[Real] = field(default_factory=list)
    is_written: bool = False  # its first questions are headings, and its texts are real answers

    @property
    def has_rewordings(self) -> bool:
        return any(len(topic.questions) > 1 for topic in self.topics)


def read_lines(path: Path) -> list[Any]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


def read_public(folder: Path) -> Source:
    """A folder with `replies.jsonl`, and perhaps conversations in `train.jsonl.gz`."""
    if not (folder / "replies.jsonl").is_file():
        raise InputError(f"{folder} has no replies.jsonl; name folders of replies with example questions")
    replies = [reply for reply in read_lines(folder / "replies.jsonl") if reply["id"] not in _SMALL_TALK]
    lines = read_lines(folder / "train.jsonl.gz") if (folder / "train.jsonl.gz").exists() else []
    return Source(
        folder.name,
        [Topic(reply["id"], reply["text"], list(filter(str.strip, reply["questions"]))) for reply in replies],
        conversations=[Real(read_conversation(line["messages"]), line["reply"], line["shape"]) for line in lines],
    )


def read_written(path: Path) -> Source:
    """An FAQ, and the conversations that the file of its name holds in the folder beside it."""
    *replies, last = read_lines(path)
    topics, chats = [Topic(**reply) for reply in replies], path.parents[1] / "conversations" / path.name
    texts, conversations = {f"@{topic.id}": topic.text for topic in topics}, []
    for chat in read_lines(chats) if chats.exists() else []:
        turns: tuple[Turn, ...] = ()
        for speaker, text, *label in chat:
            turns += (Turn(USER if speaker == "u" else ASSISTANT, texts.get(text, text)),)
            if label:
                conversations.append(Real(turns, label[0], "written"))
    return Source(path.stem, topics, last["unanswered"], conversations, is_written=True)


class Phrases:
    """The file of phrases, and more of their kinds from the public conversations."""

    def __init__(self, path: Path, public: list[Source]) -> None:
        self.lists = tomllib.loads(path.read_text(encoding="utf-8"))
        self.real: dict[str, list[tuple[str, str]]] = defaultdict(list)  # the last two messages, by shape
        for source in public:
            for turns, _, shape in source.conversations:
                if len(turns) > 1 and turns[-2].speaker != turns[-1].speaker:
                    self.real[shape].append((turns[-2].text, turns[-1].text))

    def pick(self, kind: str, rng: random.Random) -> str:
        """One phrase of a kind such as "user.yes"."""
        speaker, name = kind.split(".")
        return filled(rng.choice(self.lists[speaker][name]), rng)

    def pick_one_or_two(self, kind: str, rng: random.Random) -> str:
        return " ".join(self.pick(kind, rng) for _ in range(rng.randint(1, 2)))


def filled(phrase: str, rng: random.Random) -> str:
    """With random details in its named braces."""
    if "{" not in phrase:
        return phrase
    details = {
        "{name}": f"{invented_word(rng).title()} {invented_word(rng).title()}",
        "{word}": invented_word(rng),
        "{number}": str(rng.randrange(10 ** rng.randint(3, 10))),
        "{code}": "".join(rng.choices("ABCDEFGHJKLMNPQRSTUVWXYZ0123456789", k=rng.randint(5, 10))),
    }
    for name, detail in details.items():
        phrase = phrase.replace(name, detail)
    return phrase


def invented_word(rng: random.Random) -> str:
    syllables = (rng.choice("bcdfghjklmnprstvwz") + rng.choice("aeiou") + rng.choice(["", "", *"lnrsk"]) for _ in "123")
    return "".join(syllables)[: rng.randint(5, 9)]


def invent_products(phrases: Phrases, words: Sequence[str], rng: random.Random) -> Source:
    """An FAQ whose replies differ in little but a product's name, a number, an order of words, or an action."""
    lists, brand = phrases.lists["products"], invented_word(rng).title()
    topics: list[Topic] = []

    def add(questions: list[str], **more: Any) -> None:
        topics.append(
            Topic(str(len(topics)), f"{questions[0].rstrip('?')}: see page {len(topics)}.", questions, **more)
        )

    editions = {rng.choice(rng.choice([lists["editions"], words])).title() for _ in range(rng.randint(2, 5))}
    names = [brand, *(f"{brand} {edition}" for edition in sorted(editions))]
    for forms in rng.sample(lists["aspects"], rng.randint(1, 4)):
        for name in names:
            follow_ups = [form.format("it") for form in forms if not form.startswith("{")]
            switches = [f"and {name}?", f"what about {name}", phrases.pick("user.correction", rng).format(name)]
            questions = [form.format(name) for form in forms]
            add(questions, subject=name, aspect=forms[0], follow_ups=follow_ups, switches=switches)
    for forms in rng.sample(lists["numbered"], rng.randint(0, 1)):
        for number in rng.sample(range(1, rng.choice([30, 600])), 4):
            add([form.format(number) for form in forms])
    for forms in rng.sample(lists["directed"], rng.randint(0, 1)):
        ends = rng.choice(lists["ends"])
        add([form.format(*ends) for form in forms])
        add([form.format(*ends[::-1]) for form in forms])
    for thing in rng.sample(lists["unwanted"], rng.randint(0, 2)):
        add([form.format(thing) for form in lists["endings"]])
    for action in rng.sample(lists["actions"], rng.choice([0, 0, 4, 8, 12])):
        wishes, refusals = (
            [form.format(action) for form in phrases.lists["user"][kind]] for kind in ("wish", "refusal")
        )
        offer = phrases.pick("agent.offer", rng).format(action.replace("my ", "your "))
        has_opposite = rng.random() < 0.3
        add(rng.sample(wishes, 6), action=action, offer=offer, refusal=None if has_opposite else rng.choice(refusals))
        if has_opposite:
            add(rng.sample(refusals, 6))
    forms = [form for topic in topics if topic.subject == brand for form in topic.questions]
    others = [rng.choice(forms).replace(brand, f"{brand} {rng.choice(words).title()}") for _ in range(20)]
    return Source("products", topics, [text for text in others if not any(name in text for name in names[1:])])
