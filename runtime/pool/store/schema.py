"""The tables of a pool. A new pool is made as format 1 and upgraded, so that it cannot differ from a migrated one."""

from collections.abc import Mapping

FORMAT_VERSION = 3

# The kinds of document: a reply's own text, a question given with it, and a message that it answered in a chat.
OWN, QUESTION, ANSWERED = "own", "question", "answered"
# A message that must not get the reply, and messages for which an agent took it or turned it down.
COUNTEREXAMPLE, ACCEPTED, REJECTED = "counterexample", "accepted", "rejected"
# A reply whose metadata says that it is a draft or the like, and text from feedback that nobody has approved.
UNAPPROVED, FOR_REVIEW = 1, 2

# Keys come from the `next_key` setting, and are never used twice. A reply's `min_chats` is how many chats must have
# used it for it to stay; 0 marks a canned one. `uses` also counts replies that are not stored, by their digest.
_FORMAT_1 = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
CREATE TABLE models (
    key {key}, fingerprint TEXT NOT NULL UNIQUE, path TEXT NOT NULL, indexed BIGINT NOT NULL, calibration TEXT
);
CREATE TABLE replies (
    key {key}, id TEXT NOT NULL UNIQUE, text TEXT NOT NULL, digest TEXT NOT NULL, metadata TEXT NOT NULL,
    min_chats INTEGER NOT NULL, count BIGINT NOT NULL, revision BIGINT NOT NULL
);
CREATE INDEX replies_digest ON replies (digest);
CREATE INDEX replies_count ON replies (count, min_chats);
CREATE INDEX replies_revision ON replies (revision);
CREATE TABLE removed (key {key}, revision BIGINT NOT NULL);
CREATE INDEX removed_revision ON removed (revision);
CREATE TABLE tags (reply BIGINT NOT NULL, tag TEXT NOT NULL, PRIMARY KEY (reply, tag));
CREATE INDEX tags_tag ON tags (tag, reply);
CREATE TABLE uses (id TEXT NOT NULL, chat TEXT NOT NULL, times BIGINT NOT NULL, PRIMARY KEY (id, chat));
CREATE INDEX uses_chat ON uses (chat);
CREATE TABLE documents (
    key {key}, reply BIGINT NOT NULL, kind TEXT NOT NULL, chat TEXT, text TEXT NOT NULL, terms TEXT NOT NULL
);
CREATE INDEX documents_reply ON documents (reply);
CREATE INDEX documents_chat ON documents (chat);
CREATE TABLE terms (term TEXT PRIMARY KEY, documents BIGINT NOT NULL);
CREATE TABLE vectors (
    reply BIGINT NOT NULL, model BIGINT NOT NULL, question INTEGER NOT NULL, vector {vector} NOT NULL
);
CREATE INDEX vectors_reply ON vectors (reply, model);
INSERT INTO settings VALUES ('format_version', 1), ('revision', 0), ('next_key', 1), ('documents', 0)
"""

# models.name      The fingerprint again, once the pool has the model's vectors.
# replies.blanks   The names of its placeholders, with spaces between them.
# replies.opening  Its first characters, folded, for a search by prefix.
# vectors.question What the vector stands for; see `vectors.py`.
# chats.digest     Stands for what was said, whatever the chat's id. It is NULL for a chat that format 1 stored.
# chat_tags        The tags of a chat's metadata, or of a feedback's.
# feedback         One row for each document that feedback brought, under the document's key.
_FORMAT_2 = """
ALTER TABLE models ADD COLUMN name TEXT;
ALTER TABLE replies ADD COLUMN blanks TEXT NOT NULL DEFAULT '';
ALTER TABLE replies ADD COLUMN opening {bytewise_text} NOT NULL DEFAULT '';
CREATE INDEX replies_opening ON replies (opening);
ALTER TABLE vectors ADD COLUMN document BIGINT;
CREATE INDEX vectors_document ON vectors (document);
DROP INDEX documents_reply;
CREATE INDEX documents_reply ON documents (reply, kind);
CREATE INDEX documents_given ON documents (kind, reply) WHERE kind <> 'own' AND kind <> 'answered';
CREATE TABLE chats (id TEXT PRIMARY KEY, digest TEXT, metadata TEXT NOT NULL);
CREATE INDEX chats_digest ON chats (digest);
CREATE TABLE chat_tags (chat TEXT NOT NULL, tag TEXT NOT NULL, PRIMARY KEY (chat, tag));
CREATE INDEX chat_tags_tag ON chat_tags (tag, chat);
CREATE TABLE feedback (
    key {key}, id TEXT NOT NULL, chat TEXT, reply BIGINT NOT NULL, verdict TEXT NOT NULL, messages TEXT NOT NULL,
    metadata TEXT NOT NULL
);
CREATE INDEX feedback_id ON feedback (id);
CREATE INDEX feedback_chat ON feedback (chat);
CREATE INDEX feedback_reply ON feedback (reply, verdict, key);
CREATE INDEX feedback_verdict ON feedback (verdict, key);
INSERT INTO chats SELECT DISTINCT chat, NULL, '{{}}' FROM uses
"""

# Format 3 has other terms for the same texts. It drops the vectors of format 1, which do not name their documents,
# and what kept that format's processes out of the pool. With a tenant key, the ids of replies, chats and feedback
# are stored after their tenant's name; see `Scope.name`. Without one, a `tenant` is empty.
#
# replies.held     Why it is never given: `UNAPPROVED` or `FOR_REVIEW`; or else 0.
# replies.was_mined  Its `min_chats` before it became a canned reply, for a restore to go back to.
# replies.edited   The revision that last changed its fields.
# replies.by_…     For each `Source`, the last revision at which it was as that source, or a later one, gave it. What
#                  was edited since is someone else's work. Nothing says where an older format's canned ones came from.
# chats.digest     For a chat that came in parts, those of the last hundred, with spaces between them.
# options          `tenant_key`; and under `masking TENANT`, the team's words to keep and patterns to mask, as JSON.
# calibrations     `scope` is the filter that one is for, as JSON. `models.calibration` is no longer used.
# changes          What would undo each change of a revision; see `journal.py`.
# recordings       See `recordings.py`. Each tenant's are numbered in the order that they were stored.
_FORMAT_3 = """
DELETE FROM vectors WHERE document IS NULL;
UPDATE models SET fingerprint = replace(fingerprint, 'format 2: ', '');
{drop_trigger};
ALTER TABLE replies ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
ALTER TABLE replies ADD COLUMN was_mined INTEGER NOT NULL DEFAULT 0;
ALTER TABLE replies ADD COLUMN edited BIGINT NOT NULL DEFAULT 0;
ALTER TABLE replies ADD COLUMN by_program BIGINT NOT NULL DEFAULT 0;
ALTER TABLE replies ADD COLUMN by_export BIGINT NOT NULL DEFAULT 0;
ALTER TABLE replies ADD COLUMN by_file BIGINT NOT NULL DEFAULT 0;
UPDATE replies SET edited = revision, by_program = revision;
UPDATE replies SET by_export = revision, by_file = revision WHERE min_chats > 0;
CREATE INDEX replies_held ON replies (key) WHERE held > 0;
CREATE TABLE options (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE tenants (name TEXT PRIMARY KEY);
CREATE TABLE calibrations (tenant TEXT NOT NULL, model TEXT NOT NULL, scope TEXT NOT NULL, weights TEXT NOT NULL);
CREATE INDEX calibrations_tenant ON calibrations (tenant);
INSERT INTO calibrations SELECT '', fingerprint, '{{}}', calibration FROM models WHERE calibration IS NOT NULL;
UPDATE models SET calibration = NULL;
CREATE TABLE revisions (number {key}, seconds BIGINT NOT NULL, command TEXT NOT NULL);
CREATE TABLE changes (
    revision BIGINT NOT NULL, tenant TEXT NOT NULL, kind TEXT NOT NULL, reply TEXT NOT NULL, name TEXT NOT NULL,
    chat TEXT, undo TEXT NOT NULL
);
CREATE INDEX changes_revision ON changes (revision);
CREATE INDEX changes_reply ON changes (reply);
CREATE INDEX changes_name ON changes (name);
INSERT INTO settings SELECT 'oldest_revision', value FROM settings WHERE name = 'revision';
CREATE TABLE erased (tenant TEXT NOT NULL, mark TEXT NOT NULL, PRIMARY KEY (tenant, mark));
CREATE TABLE recordings (
    tenant TEXT NOT NULL, number BIGINT NOT NULL, id TEXT NOT NULL, chat TEXT, customer TEXT, seconds BIGINT NOT NULL,
    expires BIGINT NOT NULL, filter TEXT NOT NULL, turns TEXT NOT NULL, reply TEXT, probability DOUBLE PRECISION,
    threshold DOUBLE PRECISION NOT NULL, revision BIGINT NOT NULL, PRIMARY KEY (tenant, number)
);
CREATE INDEX recordings_id ON recordings (tenant, id);
CREATE INDEX recordings_chat ON recordings (tenant, chat) WHERE chat IS NOT NULL;
CREATE INDEX recordings_customer ON recordings (tenant, customer) WHERE customer IS NOT NULL;
CREATE INDEX recordings_expires ON recordings (expires)
"""

# What people have noted on recordings; see `marks.py`. A pool gets the table with its first mark.
MARKS = """
CREATE TABLE marks (
    tenant TEXT NOT NULL, number BIGINT NOT NULL, kind TEXT NOT NULL, place BIGINT NOT NULL, verdict TEXT, reply TEXT,
    said TEXT, probability DOUBLE PRECISION, PRIMARY KEY (tenant, number, kind),
    FOREIGN KEY (tenant, number) REFERENCES recordings ON DELETE CASCADE ON UPDATE CASCADE
);
INSERT INTO settings VALUES ('has_marks', 1)
"""


def creation(dialect: Mapping[str, str]) -> list[str]:
    """The statements that make a pool of format 1. `dialect` has the words in which databases differ."""
    return _FORMAT_1.format(**dialect).split(";")


def upgrade(version: int, dialect: Mapping[str, str]) -> list[str]:
    """The statements that take a pool from this format to the current one."""
    steps = (_FORMAT_2, _FORMAT_3)[version - 1 :]
    statements = [statement for step in steps for statement in step.format(**dialect).split(";")]
    return [*statements, f"UPDATE settings SET value = {FORMAT_VERSION} WHERE name = 'format_version'"]
