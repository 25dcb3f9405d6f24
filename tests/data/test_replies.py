import csv
import gzip
import io
import json

import pytest

from matcher import InputError, PoolEntry
from matcher.data.layout import Layout
from matcher.data.replies import read_contents
from matcher.data.tables.csv_export import write_csv


@pytest.fixture
def read(tmp_path):
    def run(name, content):
        (tmp_path / name).write_bytes(content.encode())
        replies = read_contents([tmp_path / name], Layout()).replies
        return [(reply.text, reply.questions, reply.metadata) for reply in replies]

    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff[Name], we open at nine.\r\n\r\nSure; text me"),
        ("a.json", '["[Name], we open at nine.", {"text": "Sure; text me"}]'),
        ("a.jsonl", '{"text": "[Name], we open at nine."}\n"Sure; text me"\n'),
        ("a.csv", 'Reply\n"[Name], we open at nine."\nSure; text me\n'),
    ],
)
def test_plain_replies(read, name, content):
    assert read(name, content) == [("[Name], we open at nine.", (), {}), ("Sure; text me", (), {})]


@pytest.mark.parametrize(
    "content",
    [
        'id,text,questions,team\nx,At nine.,"When?\nHours?",shop\n',
        "Replies\n\nQuestion 1;Question 2;ANSWER;team\nWhen?;Hours?;At nine.;shop\n;;;\n",
        "question\tanswer\tteam\nWhen?\tAt nine.\tshop\nHours?\tAt nine.\tshop\n",
        "reply,examples,team\nAt nine.,When? | Hours?,shop",
    ],
)
def test_tables_keep_questions_and_other_columns(read, content):
    assert read("a.csv", content) == [("At nine.", ("When?", "Hours?"), {"team": "shop"})]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,text\nx,One\nx,Two\n", "line 3: the reply 'x' came before"),
        ("question,answer\nWhy?,\n", "line 2: the reply is blank.*merged cells"),
        ("question,answer\nWhy?,One\nand two\n", "line 3: .*line break"),
        ("question,answer,team\nHi,Hello,shop\nWhy?,One\nand two,shop\n", "line 4: .*line break"),
        ("a,b\n1,2\n", "no column called reply"),
        ("role,text\nuser,my card is 4821\n", "looks like a chat log"),
    ],
)
def test_a_table_that_would_lose_something_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read("a.csv", content)


def test_rows_that_leave_out_their_last_cells_are_read_and_named(read, said):
    assert len(read("a.csv", "id,text,team\n1,A,shop\n2,B\n3,C\n4,D\n")) == 4
    assert "more cells than line 3, line 4, line 5" in said()[0]


def test_a_csv_export_holds_no_formula_and_reads_back(read):
    texts = ["=SUM(A1)", "+1", "- milk", "@you", "'=quoted", "it's fine"]
    write_csv([PoolEntry(text, text, (text,), {"n": 1}, 3) for text in texts], file := io.StringIO())
    assert not [cell for row in csv.reader(io.StringIO(file.getvalue())) for cell in row if cell[0] in "=+-@"]
    assert read("a.csv", file.getvalue()) == [(text, (text,), {"n": 1}) for text in texts]


def test_json_lines_below_a_comment_are_not_taken_for_text(tmp_path):
    (tmp_path / "a.jsonl").write_text('// exported\n{"text": "Bye"}\n')
    with pytest.raises(InputError, match="does not start as JSON"):
        read_contents([tmp_path / "a.jsonl"], Layout())


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("a.csv", "instruction,response\nWhen?,At nine.\n", {}),
        ("a.txt", "Our FAQ\n\nQ,A\nWhen?,At nine.\n", {}),
        ("a.md", "| Question | Answer |\n|---|:---|\n| When? | At nine. |\n", {}),
        ("a.csv", "message,reply\nWhen?,At nine.\n", {}),
        ("a", "question, answer\nWhen?, At nine.\n", {}),
        ("a.csv", "Answers, March\nFrage;Antwort\nWhen?;At nine.\n", {"question": "Frage", "reply": "antwort"}),
        ("a.csv", "Frage,Antwort\nWhen?,At nine.\n", {"question": "Frage", "text": "Antwort"}),
        ("a.txt", '{"prompt": "When?", "response": "At nine."}\n', {}),
        ("a.csv", '{"text": "At nine.", "questions": ["When?"]}\n', {}),
    ],
)
def test_questions_are_read_and_counted(for_pool, said, name, content, columns):
    (reply,) = for_pool(content, name, columns=columns).replies
    assert (reply.text, reply.questions, reply.metadata) == ("At nine.", ("When?",), {})
    assert "with 1 canned reply, 1 question; used 1 row and skipped 0" in said()[0]


def test_a_column_that_became_metadata_is_named(for_pool, said):
    for_pool("Frage,answer\nWhen?,At nine.\n")
    assert "0 questions" in said()[0] and "kept Frage as metadata" in said()[0] and "question=NAME" in said()[0]
    with pytest.raises(InputError, match="no question column among Frage, answer"):
        for_pool("Frage,answer\nWhen?,At nine.\n", columns={"question": "Farge"})


def test_one_answer_under_two_categories_has_both(read):
    content = "category,question,answer,lang\nshop,When?,At nine.,en\nbank,Hours?,At nine.,en\nshop,Open?,At nine.,\n"
    metadata = {"category": ["shop", "bank"], "lang": "en"}
    assert read("a.csv", content) == [("At nine.", ("When?", "Hours?", "Open?"), metadata)]


@pytest.mark.parametrize(
    "lines",
    [
        ["Reply, please, with your number.", "Thanks, Ana, and goodbye."],
        ["Answer, if you can, by Friday", "Hello"],
        ["Reply,\xa0please,\xa0with\xa0your\xa0number.", "Thanks, bye."],
        ["Reply,please.", "Thanks,bye."],
        ["您好,很高兴为您服务", "好的,请稍等"],
        ["Hello | Bonjour", "Bye | Salut"],
        ["Text, call or write", "Thanks, bye", "Sure, one moment"],
        ["Billing: pay by card", "Billing: or by cash", "Hours: 9:00 to 17:00", "Note: we close on Sundays"],
        ["Hi, Ana", "Sure, one moment", "Hi, Ben"],
        ["{name}, hello", "[1] See the manual"],
    ],
)
def test_sentences_with_commas_are_no_table(read, lines):
    assert [text for text, *_ in read("a.txt", "\n".join(lines))] == lines


def test_json_among_lines_of_text_is_no_reply(read):
    with pytest.raises(InputError, match="line 2: this is JSON"):
        read("a.txt", 'Exported today\n{"text": "Bye"}\n')


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.csv.gz", "a"])
def test_a_csv_export_reads_back_under_any_name(for_pool, name):
    questions = ("A | B?", *(f"Question {number} " + "x" * 500 for number in range(300)))
    entries = [
        PoolEntry(
            "1.0", "Hi, {name}.\nBye", questions, {"private": True}, 0, counterexamples=("No",), blanks=("name",)
        ),
        PoolEntry("2.0", "customer", (), {}, 0),
    ]
    write_csv(entries, file := io.StringIO())
    content = file.getvalue().encode("utf-8-sig")
    replies = for_pool(gzip.compress(content) if name.endswith(".gz") else content, name).replies
    for entry, reply in zip(entries, replies, strict=True):
        for field in ("id", "text", "questions", "metadata", "counterexamples", "blanks"):
            assert getattr(reply, field) == getattr(entry, field)


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.csv.gz"])
def test_a_json_export_reads_back_under_any_name(for_pool, name):
    history = [{"chat": "17", "times": 1}]
    records = [
        {"waiting": "abc", "history": history},
        {"id": "x", "text": "Bye", "questions": [], "metadata": {}, "count": 1, "min_chats": 1, "history": history},
    ]
    content = "\n".join(map(json.dumps, records)).encode()
    contents = for_pool(gzip.compress(content) if name.endswith(".gz") else content, name)
    assert contents.records[0].value.history == contents.replies[0].history == (("17", 1, ()),)


def test_counterexamples_in_a_table(for_pool):
    (reply,) = for_pool("reply,question,Counter-examples\nDone.,Cancel,Do not cancel | Keep it\n").replies
    assert (reply.questions, reply.counterexamples, reply.metadata) == (("Cancel",), ("Do not cancel", "Keep it"), {})
