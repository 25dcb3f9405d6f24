import gzip
import json

import pytest

from matcher import InputError
from matcher.data.layout import Layout
from matcher.data.sources import Source
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import Turn

CHATS = [
    Chat((Turn(1, "Hi, I need help"), Turn(2, 'Say "more"')), "a"),
    Chat((Turn(1, "退款"), Turn(2, "NA")), "b"),
]
RECORDS = [{"id": chat.id, "messages": [turn.as_dict() for turn in chat.turns]} for chat in CHATS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
CSV = 'conversation,speaker,text\na,user,"Hi, I need help"\na,assistant,"Say ""more"""\nb,user,退款\nb,assistant,NA\n'


@pytest.fixture
def read(tmp_path):
    def run(content, name="data", **layout):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(Source(tmp_path / name, Layout(**layout)))

    return run


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        "\ufeff\n" + LINES.replace("\n", "\r\n\r\n").strip(),
        LINES.replace('"user"', '"Customer"').replace('"assistant"', '"AGENT"'),
        json.dumps(RECORDS),
        json.dumps({"chats": RECORDS}, indent=2),
        "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n").strip(),
        "Support export, March\n\n" + CSV.replace("\nb,user", "\n,,\n\nconversation,speaker,text\nb,user"),
        'Ticket ID;Author Type;Body\na;Customer;Hi, I need help\nb;END-USER;退款\na;AGENT;"Say ""more"""\nb;Bot;NA',
        'chatId\trole\tmessage\na\tuser\tHi, I need help\na\tsystem\t"joined\n'
        'a\tai\tSay "more"\nb\tuser\t退款\nb\tai\t"NA"\n',
    ],
)
def test_every_way_of_saving_chats_reads_alike(read, content):
    assert read(content) == CHATS


def test_gzip_is_read_and_a_cut_one_is_named(read):
    assert read(gzip.compress(LINES.encode()), "data.gz") == CHATS
    with pytest.raises(InputError, match="not a whole gzip file"):
        read(gzip.compress(LINES.encode())[:-20], "data.gz")


def test_unusual_names_are_given_as_options(read):
    content = (
        CSV.replace("conversation,speaker,text", "Fall,Wer,Inhalt")
        .replace("user", "Kunde")
        .replace("assistant", "Desk 4")
    )
    columns = {"conversation": "fall", "speaker": "Wer", "text": "Inhalt"}
    assert read(content, columns=columns, roles={"Kunde": "user", "*": "assistant"}) == CHATS
    with pytest.raises(InputError, match=r"line 2: unknown speaker 'Kunde'.*--role"):
        read(content, columns=columns)
    with pytest.raises(InputError, match="no conversation column among Fall, Wer, Inhalt"):
        read(content)


def timed(later, earlier):
    return f"chat;role;text;time\na;agent;second;{later}\na;user;first;{earlier}\n"


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2024-02-01T09:00:00Z", "2024-02-01T09:30:00+01:00"),
        ("2024/02/01 09:00", "2024/01/02 09:00"),
        ("01.02.2024 09:00", "31.01.2024 09:00"),
        ("2/1/24 1:00 PM", "1/31/24 11:00 AM"),
        ("01/02/2024 10:00", "01/02/2024 9:00"),
        ("1 Feb 2024", "2 Jan 2024"),
        ("10", "9,5"),
    ],
)
def test_messages_are_put_in_order_of_time(read, later, earlier):
    assert [turn.text for turn in read(timed(later, earlier))[0].turns] == ["first", "second"]


def test_an_ambiguous_date_that_matters_needs_an_option(read):
    with pytest.raises(InputError, match="--date-order"):
        read(timed("01/02/2024", "02/01/2024"))
    assert read(timed("01/02/2024", "02/01/2024"), date_order="dmy")[0].turns[0].text == "first"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (LINES * 2505 + LINES.splitlines()[0] + '\n{"messages": [\n' + LINES, "line 5,012: this is not valid JSON"),
        (LINES.encode() + '{"messages": ["café"]}'.encode("cp1252"), "line 3: this is not UTF-8.*save"),
        (CSV.encode("utf-16"), "line 1: this is not UTF-8"),
        (LINES + '{"turns": 1}', 'line 3: a chat needs the key "messages"'),
        ('{"messages": ["a"], "candidates": ["b"], "labels": [1, 0]}', "1 candidates but 2 labels"),
        (CSV + "c,user,one, two\n", "line 6: the row has 4 cells"),
        (CSV + 'c,user,"never closed\nc,agent,lost\n', "line 6: broken CSV"),
        (CSV + ",user,orphan\n", "line 6: 'conversation' is empty"),
        ("id,role,text\n1,user,a\n2,agent,b\n", "no two rows share"),
        (timed("soon", "1"), "line 2: cannot read the time 'soon'"),
        ("1\ta\tb\n2\ta\tb\n", "line 2: a label must be 0 or 1"),
        ("yes\ta\tb\n0\ta\tb\n", "line 1: a label must be 0 or 1"),
        ("1;a;b\n0;a;c\n", "benchmark file saved as CSV"),
        ('"1"\t"a"\t"b"\n', "benchmark file saved as CSV"),
        ("conversation,speaker,text\n", "holds no messages"),
        ("Dear team", "no known format"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_names_the_place_and_the_cause(read, content, cause):
    with pytest.raises(InputError, match=f"data.*{cause}"):
        read(content)


def test_tabbed_lines_are_read_as_they_stand(read):
    first, second = read('1\t"half a quote\t\tlast\tright\n0\t"half a quote\t\tlast\t\n0\tother"\twrong')
    assert first.turns == (Turn(1, '"half a quote'), Turn(2, ""), Turn(1, "last"))
    assert (first.candidates, first.labels, second.labels) == (("right", ""), (1, 0), (0,))


def test_a_spreadsheets_padding_is_not_an_empty_reply(read):
    clean = "1\ta\tright\n0\ta\twrong\n1\ta\tb\tc\tright\n0\ta\tb\tc\twrong\n"
    assert read(clean.replace("\n", "\t\n")) == read(clean.replace("\n", "\t\t\n", 2)) == read(clean)
    assert read("0\ta\tb\t\n1\ta\tb\tright\n")[0].candidates == ("", "right")


@pytest.mark.parametrize(
    ("runs", "sizes"),
    [
        (["10", "10", "10"], [2, 2, 2]),
        (["10", "1010", "10"], [2, 2, 2, 2]),
        (["10", "100", "1000000000", "10"], [2, 3, 10, 2]),
        (["1000000000" * 2], [10, 10]),
        (["0100000000"] * 10 + ["0" * 10 + "0010000001"], [10] * 12),
        (["1" + "0" * 19] * 2, [20, 20]),
    ],
)
def test_groups_keep_their_sizes(read, runs, sizes):
    lines = [f"{label}\tcontext {at}\treply {n}" for at, run in enumerate(runs) for n, label in enumerate(run)]
    assert [len(group.labels) for group in read("\n".join(lines))] == sizes


def test_a_context_spelled_another_way_stays_in_its_group(read):
    contexts = ["un caf\xe9", "un\xa0caf\xe9", "un  cafe\u0301", "un cafe"]
    groups = read("".join(f"{int(not at)}\thi\t{context}\treply {at}\n" for at, context in enumerate(contexts)))
    assert [(g.turns[-1].text, len(g.labels)) for g in groups] == [("un café", 3), ("un cafe", 1)]


def test_a_word_processors_quotes_do_not_split_a_group(read):
    assert len(read("1\tit's - ok\tright\n0\tit’s – ok\twrong\n")) == 1


def test_both_ubuntu_v2_layouts(read):
    context = '"hi, all __eou__ anyone? __eou__ __eot__ ask __eou__ __eot__ "'
    (pair,) = read(f"Context,Utterance,Label\n{context},ok __eou__ well __eou__,0.0\n")
    (group,) = read(f"Context,Ground Truth Utterance,Distractor_0,Distractor_1\n{context},yes __eou__,no,null\n")
    assert pair.turns == group.turns == (Turn(2, "hi, all"), Turn(2, "anyone?"), Turn(1, "ask"))
    assert (pair.candidates, pair.labels) == (("ok well",), (0,))
    assert (group.candidates, group.labels) == (("yes", "no", "null"), (1, 0, 0))
