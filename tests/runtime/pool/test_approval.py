"""Silence is the default, and only approved text is served."""

import json
from contextlib import closing

import pytest

from matcher import Matcher, Pool
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.store import open_store
from tests.chats import make_chats, write_lines
from tests.faqs import answer, nearest
from tests.pools import FIXTURES, exported, restore

PROMISE = "We will pay you £500."
ASKED = "Will you compensate me for the delay?"


def test_a_pool_is_silent_when_nothing_fits(own_desk, location, cli):
    assert own_desk.reply("asdf qwer") == [] and len(nearest(own_desk, "asdf qwer")) == 3
    assert [reply.id for reply in own_desk.reply("I need to cancel an order")] == ["cancel"]
    assert cli("reply", location, "-m", "asdf qwer").out == "No reply fits.\n"


def test_mined_replies_have_a_low_threshold_that_another_subject_does_not_reach(location, starter):
    with Pool.open(location, starter) as pool:
        pool.add_chats(make_chats(60), min_count=1)
        pool.add_chats(
            [["I want to return these boots", text] for text in ("Why?", "Which size?", "One moment.")], min_count=1
        )
        suggestions = pool.reply("I want to return these boots")
        assert len(suggestions) == 3 and suggestions[-1].probability < 0.5
        assert pool.reply("asdf qwer") == pool.reply("Explain quantum entanglement") == []


@pytest.mark.parametrize(
    ("title", "approved", "withheld"),
    [
        ("status", "Published", "Draft"),
        ("Status", "", "ARCHIVED"),
        ("Review state", "Live", "In review"),
        ("status", "approved", " Deprecated"),
        ("approved", "yes", "no"),
        ("published", "TRUE", "FALSE"),
        ("active", "true", "false"),
        ("is_archived", "0", "1"),
        ("status", "Final", "Draft - legal"),
        ("Approved", "x", ""),
        ("IsContextOnly", "false", "true"),
    ],
)
def test_rows_that_are_not_approved_are_skipped_and_counted(pool, location, cli, tmp_path, title, approved, withheld):
    file = tmp_path / "replies.csv"
    file.write_text(f"id,reply,{title}\na,Old.,{withheld}\na,New.,{approved}\nb,Secret.,{withheld}\nc,,{withheld}\n")
    assert (
        "skipped 3 (3 not approved)"
        in cli("pool", "add", location, file, "--model", backend_of(pool).engine.folder.path).err
    )
    assert [entry.text for entry in pool] == ["New."]


def test_a_draft_from_a_program_is_skipped_and_a_reply_that_becomes_one_is_not_given(own_desk, caplog):
    own_desk.add([{"id": "draft", "text": PROMISE, "questions": [ASKED], "metadata": {"published": False}}])
    assert "draft" not in own_desk and "not approved, and so skipped: 1 ('draft')" in caplog.text
    old = own_desk.update("cancel", metadata={"status": "Archived"})
    assert "cancel" not in {reply.id for reply in nearest(own_desk, old.questions[0], top_k=100)}
    own_desk.add([{"id": "newer", "text": old.text, "questions": old.questions}])
    assert answer(own_desk, old.questions[0]) == "newer"


@pytest.mark.parametrize("id", [None, "pay"])
def test_text_from_feedback_waits_for_review_among_canned_replies(own_desk, location, cli, tmp_path, id):
    before = nearest(own_desk, ASKED, top_k=100)
    own_desk.feedback(ASKED, text=PROMISE)
    assert nearest(own_desk, ASKED, top_k=100) == before and len(own_desk) == 22
    assert PROMISE not in cli("pool", "export", location, "--format", "csv").out
    assert json.loads(cli("pool", "list", location, "--review", "--json").out)["text"] == PROMISE
    cli("pool", "add", tmp_path / "copy.db", write_lines(tmp_path / "all.jsonl", exported(location)))
    assert exported(tmp_path / "copy.db") == exported(location)
    own_desk.add_chats([["hi", "Hello there."]], min_count=1)
    assert PROMISE not in {reply.text for reply in nearest(own_desk, ASKED, top_k=100, strategy="keywords")}
    own_desk.add([{"id": id, "text": PROMISE}])
    assert own_desk.reply(ASKED)[0].text == PROMISE and cli("pool", "list", location, "--review", "--json").out == ""
    own_desk.restore(3)
    assert PROMISE not in {reply.text for reply in nearest(own_desk, ASKED, top_k=100)}
    assert PROMISE in cli("pool", "list", location, "--review").out


def test_another_tenants_chats_do_not_spare_text_its_review(pool):
    pool.add([{"text": "Sorry.", "metadata": {"shop": "south"}}])
    pool.add_chats([{"messages": ["hi", "Hello."], "metadata": {"shop": "north"}}], min_count=1)
    for days, (shop, is_given) in enumerate((("south", False), ("east", False), ("north", True)), 2):
        text = f"We will pay within {days} days."
        pool.feedback(ASKED, text=text, metadata={"shop": shop, "agent": 7})
        pool.add_chats([{"messages": [ASKED, text], "metadata": {"shop": "west"}}], min_count=1)
        assert any("pay" in reply.text for reply in nearest(pool, ASKED, where={"shop": shop})) == is_given


def test_an_older_pool_keeps_its_drafts_and_unreviewed_text_but_gives_neither(location):
    restore(2, location)
    model = Matcher.load(FIXTURES / "format-1" / "hybrid", device="cpu")
    with closing(open_store(location, create=False)) as store, store.transaction(write=True) as db:
        db.run("UPDATE replies SET metadata = ? WHERE id = 'refund'", '{"status": "Draft"}')
        db.run("DELETE FROM chats")
    with Pool.open(location, model) as pool:
        given = {
            reply.text for asked in ("I want a refund", "When do you close?") for reply in nearest(pool, asked, top_k=9)
        }
    withheld = {"Your refund is on its way.", "We close at six."}
    assert given and given.isdisjoint(withheld) and withheld <= {record.get("text") for record in exported(location)}


def test_adding_a_sheet_withdraws_a_reply_that_it_has_archived_and_approves_it_again(pool, location, cli, tmp_path):
    for status, text, is_given in (
        ("Live", "A.", True),
        ("Archived", "A.", False),
        ("Live", "A.", True),
        ("Draft", "B.", True),
    ):
        (tmp_path / "sheet.csv").write_text(f"id,reply,status\na,{text},{status}\n")
        cli("pool", "add", location, tmp_path / "sheet.csv", "--model", backend_of(pool).engine.folder.path)
        assert [reply.text for reply in nearest(pool, "hi")] == ["A."] * is_given


def test_a_mined_reply_can_be_archived(pool):
    pool.add_chats([["hi", "Hello."]], min_count=1)
    pool.update(next(iter(pool)).id, metadata={"status": "Archived"})
    assert nearest(pool, "hi") == [] and len(pool) == 1


def test_approved_text_keeps_its_placeholders(own_desk):
    own_desk.feedback("I am Ana Quimby, will you compensate me?", text="We will pay, Ana.")
    (id,) = own_desk.add(["We will pay, {name}."])
    assert own_desk.get(id).blanks == ("name",)
