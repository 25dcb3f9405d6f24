"""Changes to one tenant's replies, chats and calibrations. Each change of a canned reply is noted in the history."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ...masking import TeamRules
from ...results import PoolEntry
from ...threads.deadlines import stop_if_abandoned
from ..approval import is_approved
from ..entries import (
    Calibration,
    ChatRecord,
    NewReply,
    Source,
    Use,
    as_edit,
    canonical,
    digest,
    opening,
    shortened,
    tags_of,
    without_quotes,
)
from ..scope import Scope
from . import filters
from .documents import Document
from .history import History, calibration_thing, reply_state
from .journal import REPLY, USE, Thing
from .lookup import Bookkeeping, Lookup
from .recordings import Recordings
from .schema import ANSWERED, COUNTEREXAMPLE, FOR_REVIEW, OWN, QUESTION, UNAPPROVED
from .verdicts import Verdicts
from .work import CHUNK, Work


class Writer:
    """In a pool with a tenant key, the writer of the whole pool can only hand out those of its tenants."""

    def __init__(self, work: Work, scope: Scope | None = None) -> None:
        self.work, self._db = work, work.db
        self.lookup = Lookup(work.db, scope)  # it sees what has been written so far
        self.scope = self.lookup.scope

    @property
    def verdicts(self) -> Verdicts:
        return Verdicts(self)

    @property
    def history(self) -> History:
        return History(self.lookup)

    def of_tenant(self, tenant: str) -> "Writer":
        if tenant:
            self._db.run("INSERT INTO tenants VALUES (?) ON CONFLICT DO NOTHING", tenant)
        self.work.tenants.add(tenant)
        return Writer(self.work, self.scope.of_tenant(tenant))

    def named_in(self, where: Mapping[str, Any], name: str = "where") -> "Writer":
        """The writer of the tenant that a filter or some metadata names. Raises `InputError` if it must name one."""
        return self.of_tenant(self.scope.narrowed(where, name).tenant)

    def set_tenant_key(self, key: str) -> "Writer":
        """For an empty pool. Returns the writer of the whole pool."""
        self._db.insert("options", [("tenant_key", key)])
        return Writer(self.work)

    def set_masking_rules(self, rules: TeamRules) -> None:
        sql = "INSERT INTO options VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        self._db.run(sql, f"masking {self.scope.tenant}", json.dumps(rules.as_dict()))

    # Replies

    def put(self, replies: Sequence[NewReply], overrules: bool = True) -> None:
        """Add replies, or replace those with the same ids. What chats and feedback have added to a reply stays.

        With `overrules`, a new question takes back the rejections of its message.
        """
        for start in range(0, len(replies), CHUNK):
            stop_if_abandoned()
            chunk = replies[start : start + CHUNK]
            keyed, ids = self._put_rows(chunk), [reply.id for reply in chunk]
            new_questions = self._put_documents(keyed)
            if overrules:
                self.verdicts.overrule(new_questions)
            self.work.embed(list(keyed))
            self.work.touched.update(self.scope.names(ids))
            erased = self.lookup.erased
            erased.discard("reply", ids)
            erased.discard("removed", ids)
            self.record_uses({reply.id: reply.history for reply in chunk if reply.history})
            self.work.progress(start + len(chunk), len(replies))

    def mark_as_given(self, ids: Sequence[str], source: Source) -> None:
        """Note that these replies now are as this source gave them, so that none of their edits is unknown to it."""
        revision, names = self.work.revision, self.scope.names(ids)
        for column in ("by_program", "by_export", "by_file")[: source + 1]:
            self._db.run(f"UPDATE replies SET {column} = ? WHERE id IN ? AND {column} < edited", revision, names)

    def set_min_chats(self, ids: Sequence[str], min_chats: int) -> None:
        self._db.run("UPDATE replies SET min_chats = ? WHERE id IN ?", min_chats, self.scope.names(ids))

    def drop_rare(self, ids: Sequence[str]) -> None:
        """Erase those of the replies that are mined, and that too few chats are left to use."""
        dropped = self.work.discard_rare(self.scope.names(ids))
        self.lookup.erased.add("reply", map(self.scope.id, dropped))
        self.work.must_scrub |= bool(dropped)

    def remove(self, ids: Sequence[str]) -> None:
        """Delete replies with their uses and feedback. The history keeps those of a canned one."""
        tenant, keys, canned = self.scope.tenant, self.lookup.keys(ids), self.lookup.canned_entries(ids)
        histories = self.lookup.histories({keys[entry.id]: entry.id for entry in canned})
        for entry in canned:
            self.work.journal.note(Thing(tenant, REPLY, entry.id), reply_state(entry), None)
            for use in histories[entry.id]:
                if use.times:
                    self.work.journal.note(Thing(tenant, USE, entry.id, use.chat), use._asdict(), None)
        self.verdicts.withdraw(self.lookup.judgements_with("reply", [keys[entry.id] for entry in canned]))
        self._db.run("DELETE FROM uses WHERE id IN ?", self.scope.names(keys))
        self.work.discard(list(keys.values()))

    def make_mined_again(self, replies: Sequence[NewReply]) -> None:
        """Undo that mined replies, or texts from feedback, were made canned ones."""
        for entry in self.lookup.canned_entries([reply.id for reply in replies]):
            self.work.journal.note(Thing(self.scope.tenant, REPLY, entry.id), reply_state(entry), None)
            self.set_min_chats([entry.id], 1)
        self.put(replies)

    def replace_reviewed(self, new_ids: Mapping[str, str]) -> None:
        """Texts from feedback have been approved under other ids, and those replies take over their feedback."""
        keys = self.lookup.keys(list(new_ids))
        judgements = self.lookup.judgements_with("reply", list(keys.values()))
        histories = self.lookup.histories({key: id for id, key in keys.items()})
        self.remove(list(new_ids))
        self.record_uses({new_ids[id]: uses for id, uses in histories.items()})
        self.verdicts.record([one._replace(reply=new_ids[one.reply], key=0) for one in judgements], is_logged=False)
        sql = "UPDATE replies SET was_mined = 1 WHERE id IN ? AND was_mined = 0"
        self._db.run(sql, self.scope.names(new_ids.values()))

    def forget_quotes(self, texts: Sequence[str]) -> None:
        """Delete removed replies' texts where they were kept as earlier turns of chats or of feedback, and for good."""
        quotes = {form.strip() for text in texts for form in (text, shortened(text))}
        if quotes:
            self.lookup.erased.add("quote", map(digest, quotes))
            own, values = filters.is_tenants(self.scope, "chat")
            self.work.documents.drop(f"trim(text) IN ? AND kind = ? AND {own}", list(quotes), ANSWERED, *values)
            self.verdicts.forget_quotes(quotes)
            self.work.journal.forget_quotes(self.scope.tenant, quotes)
            Recordings(self.lookup).rewrite(lambda chats: [without_quotes(turns, quotes) for turns in chats])

    # Chats

    def record_chats(self, chats: Sequence[ChatRecord]) -> None:
        name = self.scope.name
        self._db.run("DELETE FROM chats WHERE id IN ?", [name(chat.id) for chat in chats])
        self._db.insert("chats", [(name(chat.id), chat.digest, json.dumps(chat.metadata)) for chat in chats])
        metadata = {chat.id: chat.metadata for chat in chats}
        self.verdicts.adopt(metadata)
        self.tag_chats(metadata)

    def record_uses(self, histories: Mapping[str, Sequence[Use]]) -> None:
        """They join any uses that the same chats made before. What a reply answered is kept only if the reply is."""
        if not histories:
            return
        db, name, keys = self._db, self.scope.name, self.lookup.keys(list(histories))
        rows = [(name(reply), name(use.chat), use.times) for reply, uses in histories.items() for use in uses]
        db.run_many(
            "INSERT INTO uses VALUES (?, ?, ?) ON CONFLICT (id, chat) DO UPDATE SET times = excluded.times "
            "WHERE excluded.times > uses.times",
            rows,
        )
        sql = "SELECT reply, kind, chat, text FROM documents WHERE chat IN ?"
        known = set(db.run(sql, list({chat for _, chat, _ in rows})))
        answered = [
            Document(key, ANSWERED, name(use.chat), text)
            for id, key in keys.items()
            for use in histories[id]
            for text in use.answered
        ]
        removed = self.lookup.erased.among("quote", (digest(document.text) for document in answered))
        new = (document for document in answered if document not in known)
        self.work.documents.add(one for one in new if not removed or digest(one.text) not in removed)
        self.work.touched.update(self.scope.names(histories))

    def forget_answered(self, ids: Sequence[str]) -> None:
        """Delete the messages that these replies answered in chats."""
        self.work.documents.drop("reply IN ? AND kind = ?", list(self.lookup.keys(ids).values()), ANSWERED)

    def forget_turns(self, chat: str, texts: Sequence[str]) -> None:
        """Delete what some turns of a stored chat have brought, as replies and as the messages before them."""
        ids, chat = [digest(text) for text in texts], self.scope.name(chat)
        self._db.run("DELETE FROM uses WHERE chat = ? AND id IN ?", chat, self.scope.names(ids))
        keys = list(self.lookup.keys(ids).values())
        self.work.documents.drop("chat = ? AND (text IN ? OR reply IN ?)", chat, texts, keys)
        self.work.touched.update(self.scope.names(ids))

    def forget_chats(self, ids: Sequence[str]) -> None:
        """Delete all that chats, or pieces of feedback, with these ids have brought, from the history too."""
        db, names = self._db, self.scope.names(ids)
        self.tag_chats({id: {} for id in ids})
        sql = "SELECT id FROM replies WHERE key IN (SELECT reply FROM feedback WHERE id IN ?)"
        self.work.touched.update(name for (name,) in db.run(sql, names))
        for table, column in (("feedback", "id"), ("uses", "chat"), ("chats", "id")):
            db.run(f"DELETE FROM {table} WHERE {column} IN ?", names)
        self.work.documents.drop("chat IN ?", names)
        self.work.journal.forget_chats(self.scope.tenant, ids)

    def tag_chats(self, metadata: Mapping[str, Mapping[str, Any]]) -> None:
        """Give chats, or feedback, the tags of this metadata."""
        db, names = self._db, self.scope.names(metadata)
        self.work.touched.update(name for (name,) in db.run("SELECT id FROM uses WHERE chat IN ?", names))
        db.run("DELETE FROM chat_tags WHERE chat IN ?", names)
        tagged = zip(names, metadata.values(), strict=True)
        db.insert("chat_tags", [(name, tag) for name, given in tagged for tag in _all_tags(given)])

    # Calibrations

    def set_calibration(self, calibration: Calibration) -> None:
        """One without weights deletes that of its model and filter."""
        tenant, after = self.scope.tenant, asdict(calibration) if calibration.weights else None
        before = next((asdict(one) for one in self.lookup.calibrations() if one.name == calibration.name), None)
        self.work.journal.note(calibration_thing(tenant, calibration), before, after)
        place = tenant, calibration.model, canonical(calibration.where)
        self._db.run("DELETE FROM calibrations WHERE tenant = ? AND model = ? AND scope = ?", *place)
        if after:
            self._db.insert("calibrations", [(*place, json.dumps(calibration.weights))])

    def _put_rows(self, replies: Sequence[NewReply]) -> dict[int, NewReply]:
        db, ids, revision = self._db, [reply.id for reply in replies], self.work.revision
        entries = {entry.id: entry for entry in self.lookup.entries(ids, for_review=None)}
        stored = self.lookup.bookkeeping(ids)
        if stored:
            old_keys = [old.key for old in stored.values()]
            db.run("DELETE FROM replies WHERE key IN ?", old_keys)
            db.run("DELETE FROM tags WHERE reply IN ?", old_keys)
        keyed, rows = {}, []
        for given in replies:
            reply, kept = self._replacing(given, entries.get(given.id), stored.get(given.id))
            content = self.scope.name(reply.id), reply.text, digest(reply.text), json.dumps(reply.metadata)
            key, min_chats, *newer_columns = kept
            searched = " ".join(reply.blanks), opening(reply.text)
            rows.append((key, *content, min_chats, 0, revision, *searched, *newer_columns))
            keyed[key] = reply
        db.insert("replies", rows)
        db.insert("tags", [(key, tag) for key, reply in keyed.items() for tag in _all_tags(reply.metadata)])
        return keyed

    def _replacing(
        self, given: NewReply, entry: PoolEntry | None, old: Bookkeeping | None
    ) -> tuple[NewReply, Bookkeeping]:
        """A reply as it is to be stored in place of this entry, with its new bookkeeping. The history gets a note."""
        revision, thing = self.work.revision, Thing(self.scope.tenant, REPLY, given.id)
        if entry is None or old is None:
            reply, before = as_edit(given, 0, ()), None
            given_at = revision if reply.min_chats else 0  # a mined reply is nobody's work until it is edited
            old = Bookkeeping(self.work.new_key(), reply.min_chats or 0, 0, 0, revision, given_at, given_at, given_at)
        else:  # an older export does not make a canned reply a mined one again
            reply, before = as_edit(given, old.min_chats, entry.blanks), reply_state(entry)
            reply = reply if old.min_chats else replace(reply, min_chats=0)
        kept = old._replace(min_chats=reply.min_chats or 0, held=0 if is_approved(reply.metadata) else UNAPPROVED)
        if canonical(before) != canonical(reply_state(reply)):
            kept = kept._replace(edited=revision)
        if not reply.min_chats:
            self.work.journal.note(thing, None if old.min_chats else before, reply_state(reply))
            return reply, kept._replace(was_mined=old.min_chats or old.was_mined)
        if reply.metadata.keys() == {self.scope.tenant_key}:  # so that its chats' tags go on filtering it
            reply = replace(reply, metadata={})
        return reply, kept._replace(held=FOR_REVIEW) if reply.for_review else kept

    def _put_documents(self, replies: Mapping[int, NewReply]) -> list[Document]:
        """Stored documents stay, with their vectors, as far as they come in the wanted order.

        Returns the questions that their replies did not have.
        """
        stored = defaultdict(list)
        sql = "SELECT reply, kind, key, text FROM documents WHERE reply IN ? AND kind IN ? ORDER BY key"
        for reply_key, kind, key, text in self._db.run(sql, list(replies), [OWN, QUESTION, COUNTEREXAMPLE]):
            stored[reply_key, kind].append((key, text))
        stale, fresh = [], []
        for reply_key, reply in replies.items():
            wanted = {OWN: (reply.text,), QUESTION: reply.questions, COUNTEREXAMPLE: reply.counterexamples}
            for kind, texts in wanted.items():
                kept = 0
                for key, text in stored.get((reply_key, kind), ()):
                    if texts[kept : kept + 1] == (text,):
                        kept += 1
                    else:
                        stale.append(key)
                fresh += [Document(reply_key, kind, None, text) for text in texts[kept:]]
        self.work.documents.drop("key IN ?", stale)
        self.work.documents.add(fresh)
        had = {(reply, text) for (reply, kind), rows in stored.items() if kind == QUESTION for _, text in rows}
        return [one for one in fresh if one.kind == QUESTION and (one.reply, one.text) not in had]


def _all_tags(metadata: Mapping[str, Any]) -> Iterable[str]:
    return (tag for group in tags_of(metadata) for tag in group)
