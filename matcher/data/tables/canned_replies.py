"""Tables of canned replies, and of questions that are labelled with a reply's id."""

import json
import re
import shlex
import unicodedata
from collections.abc import Iterator
from typing import Any

from matcher.data.fields.columns import COLUMN_NAMES, column_name
from matcher.data.files.tally import ChoiceNeededError
from matcher.data.products import qna_maker
from matcher.data.records import Labelled
from matcher.data.tables.csv_export import EXPORT_COLUMNS, FORMULA, read_texts_cell
from matcher.data.tables.table import Row, Table
from matcher.runtime.errors import InputError
from matcher.runtime.pool.approval import NOT_APPROVED, is_approved, must_be_true, says_approval
from matcher.runtime.pool.entries import NewReply, read_id, read_reply
from matcher.runtime.text.messages import read_conversation
from matcher.runtime.text.notes import read_flag

_REPLIES = (*COLUMN_NAMES["reply"][:5], "text", *COLUMN_NAMES["reply"][5:], "content", "body", "answertext", "output")
_QUESTIONS = re.compile(r"(example|sample|user|customer)?(questions?|examples?|quer(y|ies))\d*|q\d*")
_OTHER_QUESTIONS = (
    *COLUMN_NAMES["question"],
    *("questiontext", "utterances", "patterns", "trainingphrases", "customermessage", "usermessage"),
)
_COUNTEREXAMPLES = re.compile(r"(counter|negative)(examples?|questions?)\d*")
_LABELS = ("replyid", "answerid", "reply", "label", "intent", "expected", "answer", "response", "category", "id")
# What canned replies are filed under. Any other column beside a plain "text" may say who wrote it.
_FILING = re.compile(
    r"(lang|language|locale|team|categor(y|ies)|topic|tag|department|tenant|brand|product|folder|title|intent"
    r"|shortcut|macro)s?(code|name)?"
)
_KINDS = {"text": "reply", "questions": "question", "counterexamples": "counterexample", "id": "id"}
_NO_REPLY = ("", "null", "NULL", "None")


def question_columns(table: Table) -> list[int]:
    """The columns of example questions."""
    if table.file.layout.columns.get("question") == "":
        return []
    given, reply = table.find("question", ()), _reply_column(table)
    columns = [column for column, name in enumerate(table.names) if column == given or _QUESTIONS.fullmatch(name)]
    other = None if columns else table.find_name(_OTHER_QUESTIONS)
    if other is not None:
        columns = [other]
    if not columns and reply is not None and table.names[reply] in COLUMN_NAMES["reply"]:
        # Beside a reply, a message is its question.
        columns = [column for column, name in enumerate(table.names) if name in ("message", "text", "utterance")]
    return [column for column in columns if column != reply]


def has_replies(table: Table) -> bool:
    return _reply_column(table) is not None


def read_replies(table: Table) -> Iterator[NewReply]:
    """A reply for each row. Raises `InputError` for a missing column or a bad row."""
    fields = _fields(table)
    table.report_columns((column, _KINDS.get(field, "metadata")) for column, field in enumerate(fields) if field)
    _check_is_no_log(table, fields)
    is_qna_maker = qna_maker.fits(table)
    short_rows, missing_above, is_text = [], 0, table.file.tally.form in ("CSV", "TSV")
    widths = [len(row) for row in table.sample if len(row) > 1]
    # A table that was typed by hand may leave out empty cells at the ends of its rows.
    mostly_full = len(widths) - widths.count(len(fields)) <= max(2, len(widths) / 10) and len(fields) in widths
    # Where other rows say yes, a blank cell is a box that nobody has ticked.
    approving = [column for column, title in enumerate(table.titles) if must_be_true(title)]
    ticked = [column for column in approving if any(map(read_flag, table.sampled(column)))]
    for row in table.rows():
        ends_row_above = mostly_full and row.missing and row.missing + missing_above == len(fields) - 1 > row.missing
        missing_above = row.missing
        with table.file.tally.checking(row.place):
            has_reply = bool(row.cells[fields.index("text")])
            if ends_row_above or (is_text and row.missing and not has_reply):
                raise InputError(
                    f"the row has {len(fields) - row.missing} of the header's {len(fields)} cells; "
                    'put text that holds a line break between "quotes", or add the empty cells'
                )
            if table.is_private(row):
                table.file.tally.skipped["private"] += 1
                continue
            reply = _read_row(table, row, fields)
            if is_qna_maker and isinstance(reply["text"], str):
                reply["text"] = qna_maker.read_answer(reply["text"])
            reply["metadata"] |= {table.titles[column].strip(): False for column in ticked if not row.cells[column]}
            if not has_reply and not is_approved(reply["metadata"]):
                table.file.tally.skipped[NOT_APPROVED] += 1
                continue
            if not has_reply:
                raise InputError(
                    "the reply is blank; write it, or remove the row. If it is the one above, as in merged cells, "
                    "repeat it on each of its questions' rows"
                )
            short_rows += [row.place] if row.missing and is_text else []
            yield read_reply(reply)
    kept = [title.strip() for title, field in zip(table.titles, fields, strict=True) if field == "other"]
    if kept:
        advice = "" if "questions" in fields else " (if one holds questions, add --column question=NAME)"
        table.file.tally.notes.append(f"kept {', '.join(filter(None, kept)) or 'a column'} as metadata{advice}")
    if short_rows:
        table.file.tally.notes.append(
            f"the header has more cells than {', '.join(short_rows[:5])}{'…' if short_rows[5:] else ''} "
            '(a line break in a cell needs "quotes")'
        )


def has_labels(table: Table) -> bool:
    return None not in _labelled_columns(table)


def read_labelled(table: Table) -> Iterator[Labelled]:
    """A labelled conversation for each row. Raises `InputError` for a missing column or a bad row."""
    question, label = _labelled_columns(table)
    if question is None or label is None:
        table.fail_missing_column("question" if question is None else "reply")
    tenant_columns = table.tenant_columns()
    for row in table.rows():
        with table.file.tally.checking(row.place):
            if not row.cells[question]:
                raise InputError("the question is blank; write it, or remove the row")
            turns, reply = read_conversation(row.cells[question]), table.read_id(row, label)
            tenant = {key: row.cells[column] for key, column in tenant_columns.items() if row.cells[column]}
            yield Labelled(turns, None if reply in _NO_REPLY else read_id(reply), tenant)


def _reply_column(table: Table) -> int | None:
    if table.is_given("text") and not table.is_given("reply"):
        return table.find("text")
    return table.find("reply", (*_REPLIES, "a") if "q" in table.names else _REPLIES)


def _labelled_columns(table: Table) -> tuple[int | None, int | None]:
    question = next(iter(question_columns(table)), None)
    return table.find("text") if question is None else question, table.find("reply", _LABELS)


def _fields(table: Table) -> list[str]:
    """For each column, the field of a reply that it gives; "other" is one key of its metadata, and "" nothing."""
    text, reply_id, questions = _reply_column(table), table.find("id"), question_columns(table)
    if text is None:  # asking for a reply column would let a chat log pass
        table.fail_missing_column("text", "found no column called reply, answer or text")
    table.check_given("question", "counterexample", "id", "private")
    counterexamples = table.find("counterexample")
    fields = []
    for column, name in enumerate(table.names):
        if column in (text, reply_id):
            fields.append("text" if column == text else "id")
        elif column == counterexamples or _COUNTEREXAMPLES.fullmatch(name):
            fields.append("counterexamples")
        elif column in questions:
            fields.append("questions")
        elif name in qna_maker.UNUSED_COLUMNS and qna_maker.fits(table):
            fields.append("")
        elif name in ("metadata", "blanks") or (name == "count" and "metadata" in table.names):
            fields.append(name)
        else:
            fields.append("other")
    return fields


def _check_is_no_log(table: Table, fields: list[str]) -> None:
    """Raise `InputError` if nothing says that the texts are replies, and they may be customers' messages."""
    text = fields.index("text")
    if "questions" in fields or table.is_given("reply") or table.find("reply") == text:
        return
    titles = [title.strip() for title, field in zip(table.titles, fields, strict=True) if field == "other"]
    unknown = [
        title
        for title in titles
        if title
        and not (
            _FILING.fullmatch(column_name(title)) or says_approval(title) or table.file.layout.tenant_key_of(title)
        )
    ]
    if unknown:
        title = table.titles[text].strip()
        cause = f"{title!r} beside {', '.join(unknown[:10])} may hold customers' messages as well as replies"
        advice = (
            f"if the rows are canned replies, add --column reply={shlex.quote(title)}; if they are chats, "
            "name their columns with --column conversation=NAME and --column speaker=NAME"
        )
        table.fail(ChoiceNeededError(cause, advice, "columns", "reply"))


def _read_row(table: Table, row: Row, fields: list[str]) -> dict[str, Any]:
    exported = tuple(table.names[: len(EXPORT_COLUMNS)]) == EXPORT_COLUMNS
    reply: dict[str, Any] = {"text": "", "metadata": {}}
    for column, (field, cell) in enumerate(zip(fields, row.cells, strict=True)):
        if not cell or not field:
            continue
        cell = cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell
        value = row.values[column] if row.values and isinstance(row.values[column], list | int | float) else cell
        if field == "text":
            reply["text"] = value if isinstance(value, list) else cell
        elif field == "id":
            reply["id"] = cell if exported or cell != row.cells[column] else table.read_id(row, column)
        elif field == "count":  # it comes from chats, and only shows that the row is a pool's
            reply["count"] = cell
        elif field == "blanks":
            reply["blanks"] = re.findall(r"\w+", cell)
        elif field == "metadata":
            reply["metadata"] |= _read_object(cell)
        elif field == "other":
            title = table.titles[column].strip() or f"column {column + 1}"
            title = table.file.layout.tenant_key_of(title) or title
            reply["metadata"][title] = unicodedata.normalize("NFC", cell) if value is cell else value
        else:
            texts = value if isinstance(value, list) else read_texts_cell(cell, exported)
            reply[field] = [*reply.get(field, ()), *texts]
    return reply


def _read_object(cell: str) -> dict[str, Any]:
    try:
        return {**json.loads(cell)}
    except (ValueError, TypeError, RecursionError):
        return qna_maker.read_metadata(cell)
