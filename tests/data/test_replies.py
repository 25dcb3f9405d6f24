import csv
import io

import pytest

from matcher import InputError, PoolEntry
from matcher.data.exports import Layout
from matcher.data.replies import read_contents, write_csv


@pytest.fixture
def read(tmp_path):
    def run(name, content):
        (tmp_path / name).write_bytes(content.encode())
        replies = read_contents([tmp_path / name], Layout()).replies.values()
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
        ("question,answer\nWhy?,\n", "line 2: .*not blank"),
        ("a,b\n1,2\n", "no column called reply"),
        ("role,text\nuser,my card is 4821\n", "looks like a chat log"),
    ],
)
def test_a_table_that_would_lose_something_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read("a.csv", content)


def test_a_csv_export_holds_no_formula_and_reads_back(read):
    texts = ["=SUM(A1)", "+1", "- milk", "@you", "'=quoted", "it's fine"]
    write_csv([PoolEntry(text, text, (text,), {"n": 1}, 3) for text in texts], file := io.StringIO())
    assert not [cell for row in csv.reader(io.StringIO(file.getvalue())) for cell in row if cell[0] in "=+-@"]
    assert read("a.csv", file.getvalue()) == [(text, (text,), {"n": 1}) for text in texts]


def test_json_lines_below_a_comment_are_not_taken_for_text(tmp_path):
    (tmp_path / "a.jsonl").write_text('// exported\n{"text": "Bye"}\n')
    with pytest.raises(InputError, match="does not start as JSON"):
        read_contents([tmp_path / "a.jsonl"], Layout())
