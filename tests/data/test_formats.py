"""Excel, Parquet, ShareGPT, encodings and pipes; bad rows; and what is said about a file."""

import gzip
import io
import json
import os
import sys
from datetime import date, time
from pathlib import Path

import openpyxl
import pytest

from matcher import InputError
from matcher.data.layout import Layout
from matcher.data.records import Group, Labelled
from matcher.data.sources import Source
from matcher.runtime.pool.entries import NewReply
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import Turn

TURNS = (Turn(1, "Un café?"), Turn(2, "3 €"))
MESSAGES = [turn.as_dict() for turn in TURNS]
CHAT = Chat(TURNS, "17")
CSV = "chat,role,text\n17,user,Un café?\n17,agent,3 €\n"
LINE = json.dumps({"id": "17", "messages": MESSAGES}, ensure_ascii=False) + "\n"


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(records):
    pyarrow, writer = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    writer.write_table(
        pyarrow.Table.from_pylist(records) if isinstance(records, list) else records, file := io.BytesIO()
    )
    return file.getvalue()


def test_excel_cells_keep_their_meaning(save, said):
    rows = [
        ["March"],
        [],
        ["Ticket", "Date", "Time", "Role", "Text", "Public"],
        [17.0, date(2024, 3, 2), time(9), "agent", "3 €", True],
        [17, date(2024, 3, 1), time(16), "agent", "A fraud", False],
        [17, date(2024, 3, 1), time(17), "agent", "#N/A", True],
        [17, date(2024, 3, 1), time(15), "user", "Un café?", True],
    ]
    content = workbook(about=[["Made by the desk"]], chats=rows, hidden=rows)
    assert list(Source(save(content))) == [CHAT]
    assert said()[0].endswith(
        "read as Excel ('chats') with 1 chat; used 2 rows and skipped 2 (1 private, 1 without text); "
        "left out the sheet 'about'; left out the sheet 'hidden'"
    )


def test_each_sheet_of_replies_is_read(for_pool):
    sheets = {"shop": [["Q", "A"], ["When?\nHours?", "At_x000D_\nnine"]], "bank": [["id", "reply"], [7, 12.5]]}
    replies = for_pool(workbook(**sheets), "faq.xlsx").replies
    assert [(r.text, r.questions) for r in replies] == [("At\nnine", ("When?", "Hours?")), ("12.5", ())]
    assert replies[1].id == "7"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: workbook(a=[["chat", "role", "text"], [1234567890123456, "user", "Hi"]]), "'a', row 2: .*rounded"),
        (lambda: workbook(a=[["Fall", "Wer", "Inhalt"]]), "no conversation column among Fall"),
        (lambda: workbook(), "is empty"),
        (lambda: workbook()[:-50], "not a whole .xlsx"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(99), "save it as .xlsx"),
        (lambda: parquet([{"text": "a"}])[:-9], "not a whole Parquet"),
        (lambda: CSV.replace("17", "1.23457E+15"), "line 2: the 'chat' 1.23457E.15 was rounded"),
        (lambda: CSV.replace("text", "text" + "," * 2000), "over the limit of 2,000"),
        (lambda: CSV + "and more\n", "line 4: .*line break"),
        (lambda: CSV + "and, more\n", "line 4: .*line break"),
        (lambda: CSV.encode("cp1252"), "line 2: .*--encoding windows-1252"),
        (lambda: CSV.encode("utf-16"), "line 1: .*--encoding utf-16"),
        (lambda: "question,answer\nWhen?,At nine\n", "holds canned replies, and this needs whole chats"),
    ],
)
def test_a_file_that_cannot_be_used_names_the_cause(save, content, cause):
    with pytest.raises(InputError, match=cause):
        list(Source(save(content()), Layout(roles={"*": "assistant"})))


def test_parquet_holds_records_or_a_table(save, for_pool):
    pyarrow = pytest.importorskip("pyarrow")
    chats = [{"conversation_id": 17, "messages": MESSAGES, "metadata": {key: 1}} for key in "ab"]
    assert list(Source(save(parquet(chats)))) == [Chat(TURNS, "17", {"a": 1}), Chat(TURNS, "17", {"b": 1})]
    times = pyarrow.array([1_700_000_060_000_000_001, 1_700_000_000_000_000_001], pyarrow.timestamp("ns", "UTC"))
    rows = pyarrow.table({"chat": [17, 17], "role": ["agent", "user"], "text": ["3 €", "Un café?"], "sent_at": times})
    assert list(Source(save(parquet(rows)))) == [CHAT]
    faq = [{"id": 7, "text": "At nine", "questions": ["A | B?"], "tier": 2, "tags": ["x", "y"], "team": None}]
    (reply,) = for_pool(parquet(faq)).replies
    assert (reply.id, reply.questions, reply.metadata) == ("7", ("A | B?",), {"tier": 2, "tags": ["x", "y"]})


def test_parquet_without_its_library_names_the_extra(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match="the `parquet` extra"):
        list(Source(save(b"PAR1\x15\x04")))


def test_sharegpt_and_other_keys_of_a_chat(save, said):
    turns = [("system", "Be brief"), ("human", "Un café?"), ("function_call", "{}"), ("gpt", "3 €")]
    messages = [{"from": speaker, "value": text} for speaker, text in turns]
    for records, chat in [
        ([{"id": "17", "conversations": messages}], CHAT),
        ({"conversations": messages}, Chat(TURNS)),
        ({"conversations": [{"chatId": 17, "messages": messages}]}, CHAT),
        ({"conversation_id": 17.0, "conversation": MESSAGES}, CHAT),
        ({"id": 17, "messages": [MESSAGES[0] | {"role": "Visitor"}, MESSAGES[1] | {"role": "Operator"}]}, CHAT),
    ]:
        assert list(Source(save(json.dumps(records, indent=1)))) == [chat]
    assert list(Source([{"id": 17, "conversations": messages}])) == [CHAT]
    assert said()[0].endswith("left out 2 system, tool or empty messages")


@pytest.mark.parametrize(
    ("key", "user", "agent", "text"),
    [
        ("turns", {"speaker": "USER"}, {"speaker": "agent"}, "utterance"),
        ("messages", {"author": {"type": "lead"}}, {"author": {"type": "admin"}}, "body"),
        ("conversations", {"incoming": True}, {"incoming": False}, "body_text"),
        ("messages", {"role": "user"}, {"role": "assistant"}, "text"),
        ("transcript", {"Wer": "K"}, {"Wer": "B"}, "Inhalt"),
    ],
)
def test_a_json_message_may_have_a_tables_names(save, key, user, agent, text):
    record = {"ticket_id": 17, key: [user | {text: "Un café?"}, agent | {text: "3 €"}]}
    layout = Layout({"speaker": "wer", "text": "inhalt"}, {"K": "user", "B": "assistant"})
    assert list(Source(save(json.dumps(record)), layout)) == [CHAT]


@pytest.mark.parametrize(
    ("encoding", "content"),
    [
        ("windows-1252", CSV),
        ("utf-16", CSV.replace(",", "\t")),
        ("utf-16-le", "\ufeff" + LINE),
        ("utf8", "\ufeff" + CSV),
    ],
)
def test_a_named_encoding_is_read(save, encoding, content):
    assert list(Source(save(gzip.compress(content.encode(encoding))), Layout(encoding=encoding))) == [CHAT]


def test_a_wrong_encoding_is_named(save):
    with pytest.raises(InputError, match="no text encoding 'zip'"):
        Layout(encoding="zip")
    with pytest.raises(InputError, match="this is not utf-16 text"):
        list(Source(save(CSV), Layout(encoding="utf-16")))


@pytest.mark.parametrize(
    ("content", "places"),
    [
        (b'{"messages": [\n' + LINE.encode() + b'{"turns": 1}\n{"messages": ["caf\xe9"]}\n', [1, 3, 4]),
        (CSV.replace("\n17,agent", '\n17,user,"open\n17,who,a\n17,user,a,b\n17,agent').encode(), [3, 4, 5]),
        (b"chat,role,text,time\n9,user,a,soon\n8,user,a,1\n8,user,a,09:00\n" + CSV[15:].encode(), [2, 3]),
        (CSV.encode() + b'17,agent,"one\ncaf\xe9"\n,user,a\n17,user,\x00\n', [4, 6, 7]),
    ],
)
def test_bad_rows_are_skipped_only_on_request_and_named_once(save, said, content, places):
    with pytest.raises(InputError, match="data, line"):
        list(Source(save(content)))
    source = Source(save(content), Layout(skip_bad_rows=True))
    assert list(source) == list(source) == list(source.parts()[0]) == [CHAT]
    *warnings, summary = said()
    assert [int(warning.split("line ")[1].split(":")[0]) for warning in warnings] == places
    assert summary.endswith("skipped 3 (3 bad)")


def test_skipping_does_not_hide_a_file_that_is_all_bad(save):
    with pytest.raises(InputError, match=r"every row is bad, such as .*line 2: .*--encoding"):
        list(Source(save(CSV.encode("cp1252")), Layout(skip_bad_rows=True)))


def pipe_of(content):
    output, entry = os.pipe()
    os.write(entry, content)
    return output, entry


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="needs pipes with names")
@pytest.mark.parametrize("by_name", [True, False])
@pytest.mark.parametrize("content", [CSV.encode(), gzip.compress(LINE.encode()), None])
def test_a_pipe_can_be_read_again(monkeypatch, content, by_name):
    output, entry = pipe_of(content or workbook(a=[row.split(",") for row in CSV.splitlines()]))
    os.close(entry)
    with os.fdopen(output) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        source = Source(f"/dev/fd/{output}" if by_name else "-")
        assert next(iter(source)) == CHAT and list(source.parts()[0]) == list(source) == [CHAT]


def test_a_pipe_that_is_read_once_gives_each_line_as_it_comes(monkeypatch, said):
    output, entry = pipe_of(b'{"messages": ["Hi"], "candidates": ["Hello"]}\n')
    os.set_blocking(output, False)  # reading ahead would end the stream, where it would otherwise wait for ever
    with os.fdopen(output) as pipe, os.fdopen(entry, "w") as writer:
        monkeypatch.setattr(sys, "stdin", pipe)
        records = iter(Source("-", once=True))
        assert next(records) == Group((Turn(1, "Hi"),), ("Hello",))
        print(json.dumps({"messages": ["Bye"], "candidates": []}), file=writer, flush=True)
        assert next(records).turns == (Turn(1, "Bye"),)
        records.close()
    assert said() == ["standard input: read as JSON Lines with 2 groups; used 2 rows and skipped 0; no more was needed"]


@pytest.mark.parametrize(
    "content",
    [
        '{"messages": ["When?"], "reply": 7}\n{"messages": "Pizza?", "reply": null}\n',
        '{"question": "When?", "reply": "7"}\n{"question": "Pizza?", "reply": null}\n',
        "id,question,reply\n1,When?,7.0\n2,Pizza?,\n",
        "question,reply\nWhen?,7\nPizza?,\nTotal,7\n",
        "```\ntext;intent\nWhen?;7.0E+00\nPizza?;null\n```\n",
    ],
)
def test_labelled_conversations(save, content):
    labelled = [Labelled((Turn(1, "When?"),), "7"), Labelled((Turn(1, "Pizza?"),), None)]
    assert Source([save(content), save(CSV, "chats")]).labelled() == [*labelled, CHAT]


def test_canned_replies_are_given_only_to_a_caller_that_takes_them(save):
    source = Source([save("Q,A\nWhen?,At nine\n"), {"text": "Bye", "questions": ["See you"]}])
    assert [item.questions for item in source.read(Chat, Group, NewReply)] == [("When?",), ("See you",)]
    with pytest.raises(InputError, match="data holds canned replies"):
        list(source.parts()[1])
