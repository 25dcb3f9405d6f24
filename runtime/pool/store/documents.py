"""The texts behind replies, as a writer changes them, with the counts of terms that keyword search needs."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...text.terms import terms
from .database import Transaction
from .schema import COUNTEREXAMPLE, OWN, QUESTION, REJECTED

_PAGE = 5000


class Document(NamedTuple):
    reply: int
    kind: str
    chat: str | None
    text: str


class Documents:
    def __init__(self, db: Transaction, new_key: Callable[[], int]) -> None:
        self._db, self._new_key = db, new_key
        self._terms: Counter[str] = Counter()
        self.added = 0  # less those dropped
        self.may_change_faq = False

    def add(self, documents: Iterable[Document]) -> None:
        self.insert({self._new_key(): document for document in documents})

    def drop(self, condition: str, *values: object) -> None:
        """Delete the documents that meet a condition, and their vectors."""
        rows = self._db.run(f"SELECT key, terms FROM documents WHERE {condition}", *values)
        if rows:
            self._delete(dict(rows))
            self._db.run("DELETE FROM vectors WHERE document IN ?", [key for key, _ in rows])

    def split_again(self) -> None:
        """Give every document the terms that this release finds in it."""
        sql, after = "SELECT key, terms, reply, kind, chat, text FROM documents WHERE key > ? ORDER BY key LIMIT ?", 0
        while rows := self._db.run(sql, after, _PAGE):
            after = rows[-1][0]
            stored = {key: (joined, Document(*rest)) for key, joined, *rest in rows}
            stale = {key: joined for key, (joined, document) in stored.items() if joined.split() != _terms(document)}
            self._delete(stale)
            self.insert({key: stored[key][1] for key in stale})

    def finish(self) -> None:
        changes = sorted((term, change) for term, change in self._terms.items() if change)
        self._db.run_many(
            "INSERT INTO terms VALUES (?, ?) "
            "ON CONFLICT (term) DO UPDATE SET documents = terms.documents + excluded.documents",
            changes,
        )
        fewer = [term for term, change in changes if change < 0]
        self._db.run("DELETE FROM terms WHERE term IN ? AND documents <= 0", fewer)

    def insert(self, documents: dict[int, Document]) -> None:
        rows = []
        for key, document in documents.items():
            found = _terms(document)
            self._terms.update(set(found))
            rows.append((key, *document, " ".join(found)))
        self._db.insert("documents", rows)
        self.added += len(rows)
        self.may_change_faq |= any(document.kind in (OWN, QUESTION) for document in documents.values())

    def _delete(self, terms_by_key: dict[int, str]) -> None:
        for joined in terms_by_key.values():
            self._terms.subtract(set(joined.split()))
        self._db.run("DELETE FROM documents WHERE key IN ?", list(terms_by_key))
        self.added -= len(terms_by_key)
        self.may_change_faq |= bool(terms_by_key)


def _terms(document: Document) -> list[str]:
    """Keywords must not lead to a reply through a message that it is wrong for."""
    return [] if document.kind in (COUNTEREXAMPLE, REJECTED) else terms(document.text)
