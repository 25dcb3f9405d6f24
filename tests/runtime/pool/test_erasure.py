"""What was erased stays gone: from the files, from the history, and when old files come back."""

import pytest

from matcher import InputError
from tests.chats import write_lines
from tests.pools import exported, stored_text

REFUND = {"id": "refund", "text": "Refunded.", "questions": ["I want a refund"]}
ZEBRA = {"id": "7", "messages": ["my okapi is ill", "Give it a zebra.", "and a gnu?", "Refunded."]}
OTHER = {"id": "8", "messages": ["hi", "Hello."]}


def traces(location):
    return [word for word in ("okapi", "zebra", "gnu", "yak") if word in stored_text(location)]


@pytest.fixture
def mined(pool):
    pool.add([REFUND])
    pool.add_chats([ZEBRA, OTHER], min_count=1)
    pool.feedback("a yak, then", reply_id="refund", accepted=False, chat_id="7")
    return pool


@pytest.mark.parametrize("command", ["add", "sync"])
@pytest.mark.parametrize("name", ["old.csv", "old.jsonl"])
def test_an_old_export_does_not_bring_an_erased_chat_back(mined, location, cli, tmp_path, command, name):
    cli("pool", "export", location, "--out", tmp_path / name)
    mined.remove_chats(["7"])
    said = cli("pool", command, location, tmp_path / name, "--force").err
    assert traces(location) == [] and {entry.text for entry in mined} == {"Refunded.", "Hello."}
    assert "erased" in said or (command, name) == ("sync", "old.jsonl")  # which takes no mined reply from an export


@pytest.mark.parametrize(
    "again",
    [
        ZEBRA,
        ZEBRA | {"id": "new"},
        {"messages": ZEBRA["messages"]},
        {"messages": [*ZEBRA["messages"], "thanks", "Bye."]},
    ],
)
def test_an_erased_chat_is_skipped_under_any_id_also_in_a_copy_of_the_pool(
    mined, location, model, cli, tmp_path, again
):
    mined.remove_chats(["7"])
    copy, file = tmp_path / "copy.db", write_lines(tmp_path / "chats.jsonl", [again])
    cli("pool", "add", copy, write_lines(tmp_path / "all.jsonl", exported(location)), "--model", model)
    for target in (location, copy):
        assert "erased chats or feedback, and so skipped: 1" in cli("pool", "add", target, file).err
        assert traces(target) == []
    with pytest.raises(InputError, match="was erased"):
        mined.feedback("a yak", reply_id="refund", accepted=True, chat_id="7")


def test_another_chat_may_bring_the_same_words(mined):
    mined.remove_chats(["8"])
    mined.add_chats([["good morning", "Hello."]], min_count=1)
    assert "Hello." in {entry.text for entry in mined}


def test_no_revision_keeps_an_erased_chat(mined, location):
    mined.remove(["refund"])  # its use and its feedback are now only in the history
    assert traces(location) == ["okapi", "zebra", "gnu", "yak"]
    mined.remove_chats(["7"])
    mined.restore(3)
    assert traces(location) == [] and mined.get("refund").count == 0


@pytest.mark.parametrize("text", ["Give it a zebra.", "Give it a zebra. " + "It is long. " * 200])
def test_a_removed_mined_reply_leaves_the_files_and_is_not_mined_again(pool, location, caplog, text):
    turns = [("user", "hi"), ("assistant", text), ("assistant", "Anything else?")]
    pool.add_chats([turns], min_count=1)
    zebra, other = pool
    pool.feedback([*turns[:2], ("user", "ok")], reply_id=other.id, accepted=True)
    pool.remove([zebra.id])
    assert traces(location) == []
    pool.add_chats([turns, ["what now?", zebra.text]], min_count=1)
    pool.add([zebra])
    pool.feedback([*turns[:2], ("user", "fine")], reply_id=other.id, accepted=True)
    assert traces(location) == [] and "erased or removed replies, and so skipped" in caplog.text
    pool.add([{"id": "zebra", "text": zebra.text}])  # the team may still write it
    assert "zebra" in pool


@pytest.mark.parametrize("was_removed", [False, True])
def test_a_canned_reply_can_be_erased_from_the_history(pool, location, cli, tmp_path, was_removed):
    pool.add([{"id": "a", "text": "An okapi.", "questions": ["a gnu"]}])
    pool.update("a", text="A zebra.")
    pool.feedback(["hi", "A zebra.", "thanks"], reply_id=pool.add(["Bye."])[0], accepted=True)
    old = write_lines(tmp_path / "old.jsonl", exported(location))
    pool.remove(["a"] if was_removed else [])
    assert "Removed 1 of 1" in cli("pool", "remove", location, "a", "--erase").out
    assert traces(location) == []
    pool.restore(1)
    cli("pool", "add", location, old, "--force")
    assert traces(location) == [] and [entry.text for entry in pool] == ["Bye."]


def test_a_new_min_count_holds_for_chats_that_come_again(pool, location, cli, tmp_path):
    chats = [ZEBRA, OTHER, ["hey", "Hello."]]
    pool.add_chats(chats, min_count=1)
    cli("pool", "export", location, "--out", tmp_path / "old.csv")
    pool.add_chats(chats, min_count=2)
    cli("pool", "sync", location, tmp_path / "old.csv")
    assert [entry.text for entry in pool] == ["Hello."] and traces(location) == []


def test_erasing_an_unknown_chat_is_an_error_and_repeating_an_erasure_is_not(mined, location, cli):
    assert (
        "never had a chat or feedback with the id '77'" in cli("pool", "remove", location, "--chat", 77, status=2).err
    )
    for found in (1, 0):
        assert f"Erased {found} of 1" in cli("pool", "remove", location, "--chat", 7).out


def test_a_short_chat_that_has_grown_is_known_but_not_by_a_greeting(pool, location):
    pool.add_chats([{"id": "a", "messages": ZEBRA["messages"][:2]}, OTHER], min_count=1)
    pool.remove_chats(["a", "8"])
    pool.add_chats([ZEBRA["messages"], ["hi", "Hello.", "Are you open?", "Yes."]], min_count=1)
    assert traces(location) == [] and [entry.text for entry in pool] == ["Hello.", "Yes."]


def test_an_export_keeps_an_erased_chat_out_of_the_same_add(mined, location, model, cli, tmp_path):
    mined.remove_chats(["7"])
    files = write_lines(tmp_path / "all.jsonl", exported(location)), write_lines(tmp_path / "chats.jsonl", [ZEBRA])
    cli("pool", "add", tmp_path / "copy.db", *files, "--model", model)
    assert traces(tmp_path / "copy.db") == []


def test_masking_leaves_no_detail_in_the_history(pool, location, cli):
    pool.add([REFUND])
    pool.add_chats([["I am okapi@example.com", "Refunded."]], min_count=1, keep_details=True)
    pool.remove(["refund"])
    cli("pool", "mask", location)
    assert traces(location) == []
