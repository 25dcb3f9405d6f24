import signal
import sqlite3
import subprocess
import sys

import pytest

from matcher import InputError, Matcher, Pool, PoolEntry, PoolError
from matcher.runtime.pool import calibration
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.text.chats import read_chat
from tests.chats import make_chats
from tests.faqs import nearest

REFUND = {
    "id": "refund",
    "text": "Your refund is on its way.",
    "questions": ["Where is my money?"],
    "metadata": {"a": 1},
}


def chat(name, *texts):
    return {"id": name, "messages": list(texts)}


def counts(pool):
    return {entry.text: entry.count for entry in pool}


def test_replies_are_added_replaced_and_removed(pool):
    plain, _ = pool.add(["We open at nine.", REFUND])
    assert pool.get("refund") == PoolEntry("refund", REFUND["text"], ("Where is my money?",), {"a": 1}, 0)
    pool.add([{"id": "refund", "text": "Refunded."}, "We open at nine."], force=True)
    assert list(pool) == [PoolEntry(plain, "We open at nine.", (), {}, 0), PoolEntry("refund", "Refunded.", (), {}, 0)]
    assert pool.remove(["refund", "absent"]) == 1
    assert (len(pool), pool.get("refund"), plain in pool) == (1, None, True)
    assert [reply.id for reply in nearest(pool, "Where is my money?")] == [plain]


def test_two_ids_never_merge(pool):
    pool.add([{"id": "a", "text": "Hello"}, {"id": "b", "text": "Hello"}])
    assert {reply.id for reply in nearest(pool, "hi")} == {"a", "b"}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (" ", "not blank"),
        (None, "must be a string or an object"),
        ({"text": "a", "team": "b"}, "unknown key.*team"),
        ({"text": "a", "id": ""}, "id must be"),
        ({"text": "a", "questions": "why"}, "questions must be a list"),
        ({"text": "a", "metadata": {"x": float("nan")}}, "only JSON values"),
    ],
)
def test_one_bad_reply_adds_nothing(pool, bad, cause):
    with pytest.raises(InputError, match=rf"replies\[1\].*{cause}"):
        pool.add(["fine", bad])
    assert len(pool) == 0


def test_odd_text_is_stored(pool):
    pool.add([{"id": "a\0'\ud83d", "text": "caf\ud83d \0 <b>%s ?", "metadata": {"\0": "\ud83d"}}])
    (reply,) = nearest(pool, "caf\ud83d \0", where={"\0": "\ud83d"})
    assert (reply.text, reply.metadata) == ("caf? \ufffd <b>%s ?", {"\0": "\ud83d"})


def test_mined_replies_merge_and_a_chat_counts_once(pool):
    chats = [chat("1", "hi", "Hello", "hi again", "Hello"), chat("2", "hey", "Hello"), ["yo", "Good day"]]
    for _ in range(2):
        pool.add_chats(chats, min_count=1)
    assert counts(pool) == {"Hello": 3, "Good day": 1}
    pool.add_chats([chat("2", "hey", "Hello", "bye", "Goodbye")], min_count=1)
    assert counts(pool) == {"Hello": 3, "Good day": 1, "Goodbye": 1}


def test_min_count_counts_chats_across_calls(pool):
    pool.add_chats([chat("1", "hi", "Hello", "hi", "Hello")], min_count=2)
    assert counts(pool) == {}
    pool.add_chats([chat("2", "hey", "Hello", "my pin?", "It is 4821")], min_count=2)
    assert counts(pool) == {"Hello": 3}
    assert pool.remove_chats(["1", "absent"]) == 1
    assert counts(pool) == {}


def test_erasing_a_chat_spares_replies_added_by_hand(pool):
    pool.add([REFUND])
    pool.add_chats([chat("1", "zebra", REFUND["text"], "my pin?", "It is 4821")], min_count=1, keep_details=True)
    assert pool.get("refund").count == 1
    assert nearest(pool, "zebra", strategy="keywords")[0].id == "refund"
    pool.remove_chats(["1"])
    assert counts(pool) == {REFUND["text"]: 0}
    assert nearest(pool, "zebra", strategy="keywords") == []


def test_an_erased_chat_and_a_reply_kept_out_leave_no_trace_in_the_file(tmp_path, matcher):
    with Pool.open(tmp_path / "pool.db", matcher) as pool:
        pool.add_chats(
            [*make_chats(20), chat("secret", "I am zyxwvut", "Hello qponmlk")], min_count=1, keep_details=True
        )
        pool.add_chats([chat("rare", "I am jihgfdc", "Hello bazyxwv")], keep_details=True)
        assert b"qponmlk" in b"".join(file.read_bytes() for file in tmp_path.iterdir())
        pool.remove_chats(["secret"])
        content = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert not [word for word in (b"zyxwvut", b"qponmlk", b"jihgfdc", b"bazyxwv") if word in content]


def test_a_reader_sees_changes_without_reopening(pool, location, matcher):
    assert nearest(pool, "hello") == []
    with Pool.open(location, matcher) as writer:
        writer.add([REFUND, "We open at nine."])
        assert nearest(pool, "can I get a refund")[0].id == "refund"
        writer.remove(["refund"])
    assert [reply.text for reply in nearest(pool, "can I get a refund")] == ["We open at nine."]


def test_two_models_share_a_pool_after_reindexing(pool, location, cli):
    pool.add([REFUND])
    starter = Matcher.load()
    with pytest.raises(PoolError, match="matcher pool reindex"):
        Pool.open(location, starter)
    cli("pool", "reindex", location, "--model", "starter")
    with Pool.open(location, starter) as newer:
        newer.add([{"id": "hours", "text": "We open at nine."}])
        assert nearest(newer, "Where is my money?")[0].id == "refund"
    assert nearest(pool, "when do you open")[0].id == "hours"


def test_a_kill_during_add_leaves_all_or_nothing(pool, location, model):
    pool.add([REFUND])
    code = """
import os, sys
from matcher import Matcher, Pool
from matcher.runtime.pool.pool import backend_of
pool = Pool.open(sys.argv[1], Matcher.load(sys.argv[2]))
backend_of(pool).progress = lambda done, total: done > 1000 and os.kill(os.getpid(), 9)
pool.add([f"reply {number}" for number in range(3000)])
"""
    assert subprocess.run([sys.executable, "-c", code, location, model]).returncode == -signal.SIGKILL
    pool.add(["We open at nine."])
    assert [entry.text for entry in pool] == [REFUND["text"], "We open at nine."]


def test_an_export_moves_to_another_store_with_nothing_lost(location, model, matcher, tmp_path, cli):
    with Pool.open(tmp_path / "first.db", matcher) as first:
        first.add([REFUND, {"id": "=1+1", "text": "=SUM(A1)\n退款"}])
        first.add_chats(make_chats(40), min_count=2)
        examples = [example for chat in make_chats(30, seed=1) for example in read_chat(chat).examples()]
        calibration.calibrate(backend_of(first), examples, [], {})
        expected = nearest(first, "can I get a refund")
    exported = cli("pool", "export", tmp_path / "first.db").out
    assert '"waiting"' in exported and '"calibration"' in exported
    (tmp_path / "all.jsonl").write_text(exported)
    for _ in range(2):
        cli("pool", "add", location, tmp_path / "all.jsonl", "--model", model)
    assert cli("pool", "export", location).out == exported
    with Pool.open(location, matcher) as second:
        moved = nearest(second, "can I get a refund")
    assert [reply.id for reply in moved] == [reply.id for reply in expected]
    assert moved[0].probability == pytest.approx(expected[0].probability, abs=1e-3)


def test_a_missing_pool_is_not_made_when_create_is_off(location, matcher):
    with pytest.raises(PoolError, match="there is no pool"):
        Pool.open(location, matcher, create=False)


def test_other_files_are_refused_and_left_alone(tmp_path, matcher):
    (tmp_path / "notes.txt").write_text("not a database " * 20)
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE mine (x)").connection.close()
    for name in ("notes.txt", "other.db"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(PoolError, match=name):
            Pool.open(tmp_path / name, matcher)
        assert (tmp_path / name).read_bytes() == before


def test_a_newer_format_is_refused_by_its_version(pool, location, matcher):
    with backend_of(pool).store.transaction(write=True) as db:
        db.run("UPDATE settings SET value = 7 WHERE name = 'format_version'")
    with pytest.raises(PoolError, match="format 7"):
        Pool.open(location, matcher)
