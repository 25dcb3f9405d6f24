"""What can happen to a file: forks, moves, open readers and other writers."""

import multiprocessing
import random
import re
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest

from matcher import Pool, PoolError
from matcher.runtime.pool.edit import exports
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.store import fork_gate, open_store, sqlite
from matcher.runtime.threads.deadlines import Deadline
from tests.faqs import nearest
from tests.pools import exported, stored_text


@pytest.fixture
def location(tmp_path):
    return tmp_path / "live.db"


@contextmanager
def export_under_way(location):
    with closing(open_store(location, create=False)) as store, closing(exports.export_records(store)) as records:
        next(records)
        yield


def in_a_child(work):
    """0 if the work was done, and 3 if it raised PoolError."""

    def run():
        try:
            work()
        except PoolError:
            raise SystemExit(3) from None

    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    child.join(60)
    return child.exitcode


def whole_ids(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return {record["id"] for record in exported(path)}


def test_erasing_under_an_open_export_says_that_the_text_stays(pool, location, monkeypatch):
    monkeypatch.setattr(sqlite, "SCRUB_SECONDS", 0.01)
    pool.add_chats([{"id": "a", "messages": ["about zyxwvut", "It is qponmlk"]}, ["hi", "Hello"]], min_count=1)
    with export_under_way(location), pytest.raises(PoolError, match=r"still in the files.*export"):
        pool.remove_chats(["a"])
    assert [entry.text for entry in pool] == ["Hello"]
    pool.remove_chats(["a"])
    assert not re.search("zyxwvut|qponmlk", stored_text(location))


def test_erased_text_does_not_stay_in_the_gaps_of_pages(pool, location):
    rng = random.Random(0)
    chats = {f"{n}": ["zq" + "".join(rng.choices("bcdfghjklm", k=10)) for _ in range(4)] for n in range(600)}
    padded = [{"id": id, "messages": [word + " so" * rng.randrange(50) for word in chats[id]]} for id in chats]
    pool.add_chats(padded, min_count=1, keep_details=True)
    for _ in range(3):
        erased = rng.sample(sorted(chats), 100)
        pool.remove_chats(erased)
        chats = {id: words for id, words in chats.items() if id not in erased}
        assert set(re.findall("zq[b-m]{10}", stored_text(location))) >= set().union(*chats.values())
        gone = {message.split()[0] for chat in padded if chat["id"] not in chats for message in chat["messages"]}
        assert not gone.intersection(re.findall("zq[b-m]{10}", stored_text(location)))


def test_a_child_forked_beside_a_busy_thread_loses_no_write(pool, location):
    stop, added = threading.Event(), []

    def keep_busy():
        while not stop.is_set():
            added.extend(pool.add([f"parent {len(added)}"]))
            nearest(pool, "parent")

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        statuses = [in_a_child(lambda n=n: pool.add([{"id": n, "text": "child"}])) for n in range(4)]
    finally:
        stop.set()
        thread.join()
    pool.close()
    assert statuses == [0] * 4
    assert whole_ids(location) == {*added, "0", "1", "2", "3"}


def test_a_child_forked_inside_a_long_transaction_gets_an_error(pool, location, matcher, monkeypatch):
    monkeypatch.setattr(fork_gate, "WAIT_SECONDS", 0.01)
    pool.add(["Hello"])
    with export_under_way(location):
        assert in_a_child(lambda: pool.add(["child"])) == 3
        assert in_a_child(lambda: Pool.open(location, matcher)) == 3
    assert in_a_child(lambda: pool.add(["child"])) == 0
    assert len(pool) == 2


@pytest.mark.parametrize("first_to_look", ["the server", "another"])
@pytest.mark.parametrize(("old", "new"), [(2, 300), (300, 2)])
def test_moving_a_file_over_an_open_pool_harms_neither(pool, location, matcher, old, new, first_to_look):
    pool.add({"id": f"old {n}", "text": f"Old reply {n}"} for n in range(old))
    nearest(pool, "reply")
    with Pool.open(location.with_name("new.db"), matcher) as other:
        ids = other.add({"id": f"new {n}", "text": f"New reply {n}"} for n in range(new))
    location.with_name("old.db").hardlink_to(location)
    location.with_name("new.db").replace(location)
    if first_to_look == "another":
        with Pool.open(location, matcher) as other:
            ids += other.add(["From another process"])
    assert {reply.id for reply in nearest(pool, "old reply")} <= set(ids)
    ids += pool.add(["After the move"])
    pool.close()
    assert whole_ids(location) == set(ids)
    assert len(whole_ids(location.with_name("old.db"))) == old


def test_an_edit_that_a_move_overtakes_is_refused(pool, location, matcher):
    Pool.open(location.with_name("new.db"), matcher).close()
    backend_of(pool).progress = lambda done, total: location.with_name("new.db").replace(location)
    with pytest.raises(PoolError, match=r"replaced.*nothing was stored"):
        pool.add(["Hello"])
    assert len(pool) == 0


def test_an_edit_waits_for_another_writer_only_until_its_deadline(pool, location):
    with closing(sqlite3.connect(location)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(PoolError, match="wait for the other writer"):
            Deadline(0.05).run(lambda: pool.add(["Hello"]))
    assert len(pool) == 0


@pytest.mark.parametrize("command", [("reply", "-m", "hi"), ("pool", "list"), ("pool", "export"), ("pool", "mask")])
def test_reading_an_empty_file_creates_nothing(location, cli, command):
    location.touch()
    assert "there is no pool" in cli(*command, location, status=2).err
    assert [(file.name, file.stat().st_size) for file in location.parent.iterdir()] == [(location.name, 0)]
