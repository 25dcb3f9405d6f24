"""Random changes to a pool of two tenants. Every text is a new word, which can be looked for in answers and on disk."""

import json
import random
import re
from contextlib import suppress

import pytest

from matcher import Pool
from matcher.runtime.errors import ConflictError
from matcher.runtime.masking import MaskedTurn
from matcher.runtime.pool import calibration
from matcher.runtime.pool.edit import mining, sync
from matcher.runtime.pool.edit.contents import Contents, read_record
from matcher.runtime.pool.edit.imports import Loading
from matcher.runtime.pool.entries import FIELDS, read_reply
from matcher.runtime.pool.pool import add_contents, backend_of
from tests.faqs import nearest
from tests.pools import exported, stored_text

STEPS = 120
SHOPS = ("north", "south")
WORD = re.compile(r"zq[a-z]{11}")
WEIGHTS = {
    "add": 3,
    "share": 1,
    "sync": 1,
    "update": 3,
    "remove": 2,
    "calibrate": 1,
    "restore": 4,
    "add_chat": 4,
    "give_feedback": 5,
    "erase": 3,
    "bring_back": 2,
    "reopen": 1,
}


class Machine:
    """Each step is one tenant's, and both use the same ids."""

    def __init__(self, location, matcher, seed):
        self.location, self.matcher, self.rng = location, matcher, random.Random(seed)
        self.pool = Pool.open(location, matcher, tenant_key="shop")
        self.shop = "north"
        self.canned = {shop: {} for shop in SHOPS}  # what each must have, by id
        self.said = {shop: {} for shop in SHOPS}  # by chat or feedback, the words that only it has brought
        self.chats = {shop: [] for shop in SHOPS}  # as they were given
        self.exports = {shop: [] for shop in SHOPS}
        self.erased_ids, self.erased_words = {shop: set() for shop in SHOPS}, set()
        self.states = {}  # by revision, of each tenant
        self.restored = 0

    @property
    def where(self):
        return {"shop": self.shop}

    def word(self, owner=None):
        return "zq" + (owner or self.shop)[0] + "".join(self.rng.choices("bcfhjklmp", k=10))

    def words(self, owner=None):
        return [self.word(owner) for _ in range(self.rng.randrange(3))]

    def reply(self, id, owner=None):
        fields = {"text": self.word(owner), "questions": self.words(owner), "counterexamples": self.words(owner)}
        return {"id": id, **fields, "metadata": self.where, "blanks": []}

    def some_id(self):
        return self.rng.choice([entry.id for entry in self.pool if entry.metadata == self.where] or [None])

    def add(self):
        reply = self.reply(self.rng.choice("abcde"))
        self.pool.add([reply], force=True)
        self.canned[self.shop][reply["id"]] = reply

    def share(self):
        reply = self.reply(self.rng.choice("abcde"), "both")
        self.pool.add([reply | {"metadata": {"shop": list(SHOPS)}}], force=True)
        for shop in SHOPS:
            self.canned[shop][reply["id"]] = reply | {"metadata": {"shop": shop}}

    def sync(self):
        """A sync that is refused changes nothing."""
        kept = {id: reply for id, reply in self.canned[self.shop].items() if self.rng.random() < 0.7}
        wanted = kept | {id: self.reply(id) for id in self.rng.sample("abcde", 2)}
        with suppress(ConflictError), backend_of(self.pool).writing("sync") as writer:
            sync.sync(writer, Contents(list(map(read_reply, wanted.values()))), self.where, self.rng.random() < 0.5)
            self.canned[self.shop] = wanted

    def update(self):
        id = self.rng.choice([*self.canned[self.shop]] or [None])
        if id:
            reply = self.canned[self.shop][id]
            questions = [
                *self.words(),
                *(text for text in reply["questions"] if self.rng.random() < 0.7),
                *self.words(),
            ]
            change = self.rng.choice([{"text": self.word()}, {"questions": questions}])
            self.pool.update(id, where=self.where, **change)
            self.canned[self.shop][id] = reply | change

    def remove(self):
        id = self.some_id()
        if id:
            text = self.pool.get(id, where=self.where).text
            assert self.pool.remove([id], where=self.where) == 1
            # A chat may have used what was once a canned reply's text, which the history rightly keeps.
            if self.canned[self.shop].pop(id, None) is None and text not in str(self.states):
                self.erased_words.add(text)

    def calibrate(self):
        calibration.store(backend_of(self.pool), {"reader.silence": self.rng.random()}, self.where)

    def add_chat(self):
        """It may be one more part of a chat that the pool has."""
        id, messages = f"chat {self.rng.randrange(12)}", [self.word() for _ in range(5)]
        canned = [reply["text"] for reply in self.canned[self.shop].values()]
        chat = {"id": id, "messages": [*messages, self.rng.choice(canned or [messages[1]])], "metadata": self.where}
        self.pool.add_chats([chat], min_count=1)
        self.chats[self.shop].append(chat)
        if id in self.erased_ids[self.shop]:
            self.erased_words.update(messages)
        else:
            self.said[self.shop].setdefault(id, []).extend(messages)
            assert messages[1] in {entry.text for entry in self.pool}

    def give_feedback(self):
        chat = self.rng.choice([None, *(id for id in self.said[self.shop] if id.startswith("chat"))])
        reply, message, text = self.some_id(), self.word(), self.word()
        given = {"reply_id": reply, "accepted": self.rng.random() < 0.5} if reply else {}
        given |= {"text": text} if not reply or self.rng.random() < 0.3 else {}
        id = self.pool.feedback(message, chat_id=chat, metadata=self.where, **given)
        self.said[self.shop].setdefault(chat or id, []).extend([message, text])

    def erase(self):
        id = self.rng.choice([*self.said[self.shop]] or [None])
        if id:
            self.pool.remove_chats([id], where=self.where)
            self.erased_ids[self.shop].add(id)
            self.erased_words.update(self.said[self.shop].pop(id))

    def bring_back(self):
        """The same chats again, and what an old export has of them."""
        self.pool.add_chats(self.chats[self.shop], min_count=1)
        records = self.rng.choice(self.exports[self.shop] or [[]])
        mined = [read_reply(record) for record in records if record.get("min_chats")]
        others = [read_record(record) for record in records if "text" not in record and "model" not in record]
        add_contents(self.pool, Contents(mined, [], others), Loading(from_file=True))

    def restore(self):
        revision = self.rng.choice([*self.states])
        self.restored += self.pool.restore(revision, where=self.where)
        canned, verdicts, calibrations = self.states[revision][self.shop]
        erased = self.erased_ids[self.shop]
        verdicts = [one for one in verdicts if erased.isdisjoint([one["feedback"], one["chat"]])]
        assert self.state(exported(self.location, self.where)) == (canned, verdicts, calibrations)
        self.canned[self.shop] = dict(canned)

    def reopen(self):
        self.pool.close()
        self.pool = Pool.open(self.location, self.matcher, create=False)

    @staticmethod
    def state(records):
        """What a revision covers: the canned replies, their feedback in its order, and the calibration."""
        empty = {"counterexamples": [], "blanks": []}
        replies = [empty | record for record in records if record.get("min_chats") == 0]
        canned = {reply["id"]: {name: reply[name] for name in ("id", *FIELDS)} for reply in replies}
        verdicts = [record for record in records if "verdict" in record and record["reply"] in canned]
        return canned, verdicts, [record for record in records if "calibration" in record]

    def check(self):
        with backend_of(self.pool).reading() as lookup:
            states = self.states[lookup.revision] = {}
        for shop in SHOPS:
            where, records = {"shop": shop}, exported(self.location, {"shop": shop})
            self.exports[shop].append(records)
            states[shop] = self.state(records)
            assert states[shop][0] == self.canned[shop]
            questions = [text for own in self.canned.values() for one in own.values() for text in one["questions"]]
            said = [word for own in self.said.values() for words in own.values() for word in words]
            asked = self.rng.choice([*questions, *said, "hello"])
            replies = [(reply.text, reply.matched, reply.metadata) for reply in nearest(self.pool, asked, where=where)]
            shown = json.dumps([records, replies, self.pool.history(where=where, limit=3)])
            assert {word[2] for word in WORD.findall(shown)} <= {shop[0], "b"}
            assert (set(SHOPS) - {shop}).pop() not in shown
        stored = stored_text(self.location)
        assert [word for word in self.erased_words if word in stored] == []


@pytest.mark.parametrize("seed", [0, 1])
def test_tenants_never_meet_erased_text_stays_gone_and_a_restore_is_exact(location, matcher, seed, monkeypatch):
    # The made-up words by which texts are followed look like passwords.
    monkeypatch.setattr(mining, "masked", lambda _, chats: [[MaskedTurn(*turn) for turn in turns] for turns in chats])
    machine = Machine(location, matcher, seed)
    machine.check()
    for name in machine.rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        machine.shop = machine.rng.choice(SHOPS)
        getattr(machine, name)()
        machine.check()
    assert machine.restored > 10 and len(machine.erased_words) > 10
    machine.pool.close()
