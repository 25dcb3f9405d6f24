"""Random changes to a pool, and to a plain model of one. Every text is a new word, which can be looked for on disk."""

import random
from dataclasses import dataclass, field

from matcher import Pool
from matcher.runtime.pool.edit import sync
from matcher.runtime.pool.entries import digest, read_reply
from matcher.runtime.pool.pool import backend_of
from tests.pools import exported, stored_text

STEPS = 80


@dataclass
class Stored:
    text: str
    canned: bool
    questions: list = field(default_factory=list)
    counterexamples: list = field(default_factory=list)
    metadata: dict = field(default_factory=dict)
    uses: dict = field(default_factory=dict)  # by chat, the message that it answered; None if feedback wrote it


class Machine:
    def __init__(self, location, matcher, seed):
        self.location, self.matcher, self.rng = location, matcher, random.Random(seed)
        self.pool = Pool.open(location, matcher)
        self.replies = {}
        self.shops = {}  # by chat
        self.feedback = {}  # by id: its chat, reply and message
        self.words = []

    def word(self):
        self.words.append("zq" + "".join(self.rng.choices("bcfhjklmnp", k=10)))
        return self.words[-1]

    def some_words(self):
        return [self.word() for _ in range(self.rng.randrange(3))]

    def canned(self, id):
        fields = {"text": self.word(), "questions": self.some_words(), "counterexamples": self.some_words()}
        self.replies[id] = Stored(**fields, canned=True, uses=self.replies[id].uses if id in self.replies else {})
        return {"id": id, **fields}

    def add(self):
        self.pool.add([self.canned(self.rng.choice("abcdef"))])

    def sync(self):
        ids = self.rng.sample("abcdef", 4)
        wanted = sync.wanted_replies(read_reply(self.canned(id)) for id in ids)
        self.replies = {id: reply for id, reply in self.replies.items() if id in ids or not reply.canned}
        with backend_of(self.pool).writing() as writer:
            sync.sync(writer, wanted)

    def update(self):
        if self.replies:
            id = self.rng.choice(list(self.replies))
            name, value = self.rng.choice([("text", self.word()), ("questions", self.some_words())])
            setattr(self.replies[id], name, value)
            self.pool.update(id, **{name: value})

    def remove(self):
        id = self.rng.choice([*self.replies, "absent"])
        assert self.pool.remove([id]) == (self.replies.pop(id, None) is not None)

    def add_chat(self):
        chat, messages = f"chat {self.rng.randrange(6)}", []
        known = self.rng.sample(list(self.replies), min(2, len(self.replies)))
        self.forget(chat)
        text = self.word()
        self.replies[digest(text)] = Stored(text, canned=False)
        for id in (*known, digest(text)):
            self.replies[id].uses[chat] = self.word()
            messages += [self.replies[id].uses[chat], self.replies[id].text]
        self.shops[chat] = self.rng.choice(["north", "south"])
        self.pool.add_chats([{"id": chat, "messages": messages, "metadata": {"shop": self.shops[chat]}}])

    def give_feedback(self):
        message, chat = self.word(), self.rng.choice([None, *self.shops])
        if self.replies and self.rng.random() < 0.7:
            reply, accepted = self.rng.choice(list(self.replies)), self.rng.random() < 0.5
            id = self.pool.feedback(message, reply_id=reply, accepted=accepted, chat_id=chat)
        else:
            id = self.pool.feedback(message, text=(text := self.word()), chat_id=chat, metadata={})
            self.replies[reply := digest(text)] = Stored(text, canned=False, uses={id: None})
        self.feedback[id] = chat, reply, message

    def erase(self):
        chat = self.rng.choice([*self.shops, *self.feedback, "absent"])
        assert self.pool.remove_chats([chat]) == (chat != "absent")
        for id in [chat, *(id for id, (given_in, _, _) in self.feedback.items() if given_in == chat)]:
            self.forget(id)
            self.feedback.pop(id, None)
        self.settle()
        stored, alive = stored_text(self.location), str((self.replies, self.feedback))
        assert [word for word in self.words if word in stored] == [word for word in self.words if word in alive]

    def reopen(self):
        self.pool.close()
        self.pool = Pool.open(self.location, self.matcher, create=False)

    def forget(self, chat):
        self.shops.pop(chat, None)
        for reply in self.replies.values():
            reply.uses.pop(chat, None)

    def settle(self):
        """A mined reply goes with its last use, and feedback goes with its reply."""
        self.replies = {id: reply for id, reply in self.replies.items() if reply.canned or reply.uses}
        self.feedback = {id: given for id, given in self.feedback.items() if given[1] in self.replies}

    def check(self):
        records, stored = exported(self.location), {}
        for record in (record for record in records if "text" in record):
            uses = {use["chat"]: next(iter(use["answered"]), None) for use in record["history"]}
            assert record["count"] == sum(message is not None for message in uses.values())
            examples = record["questions"], record.get("counterexamples", [])
            stored[record["id"]] = Stored(record["text"], not record["min_chats"], *examples, record["metadata"], uses)
        assert stored == self.replies
        feedback = {r["feedback"]: (r["chat"], r["reply"], r["turns"][0]["content"]) for r in records if "verdict" in r}
        assert feedback == self.feedback

        where = self.rng.choice([None, {"shop": "north"}])
        asked = self.rng.choice([word for reply in self.replies.values() for word in reply.questions] or ["hello"])
        replies = self.pool.reply(asked, top_k=50, where=where)
        for reply in replies:
            assert reply.text == self.replies[reply.id].text
            assert not where or "north" in map(self.shops.get, self.replies[reply.id].uses)
        if asked != "hello" and not where:
            assert asked in self.replies[replies[0].id].questions


def test_a_pool_does_as_its_plain_model_does(location, matcher):
    machine = Machine(location, matcher, seed=0)
    names = ["add", "sync", "update", "remove", "add_chat", "give_feedback", "erase", "reopen"]
    for name in machine.rng.choices(names, weights=[2, 1, 2, 1, 4, 3, 3, 1], k=STEPS):
        getattr(machine, name)()
        machine.settle()
        machine.check()
    machine.pool.close()
