"""Updates, syncs, placeholders, tenants and feedback, as they are stored."""

import json
from dataclasses import replace

import pytest

from matcher import InputError, PoolEntry
from matcher.runtime.pool.pipeline import run_steps
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.store import verdicts
from tests.chats import write_lines
from tests.faqs import nearest
from tests.pools import exported, stored_text

REFUND = {"id": "refund", "text": "Refunded.", "questions": ["I want a refund"], "metadata": {"team": "a"}}
ANA = {"id": "ana", "messages": ["I am Ana Quimby, at quimby@example.com", "Thanks Ana, the zebra is on its way."]}


def texts(replies):
    return [reply.text for reply in replies]


def test_update_changes_only_the_given_fields(pool):
    pool.add([REFUND])
    updated = pool.update("refund", counterexamples=["No refund"], metadata={})
    assert (
        updated == pool.get("refund") == PoolEntry("refund", "Refunded.", ("I want a refund",), {}, 0, ("No refund",))
    )
    for id, fields, cause in (("absent", {"text": "a"}, "no reply with"), ("refund", {"text": " "}, "not blank")):
        with pytest.raises(InputError, match=cause):
            pool.update(id, **fields)
    assert list(pool) == [updated]


@pytest.mark.parametrize("extra", [{"min_chats": 1}, {"min_chats": 2**70}, {"metadata": "deep"}])
def test_what_could_not_be_kept_is_refused(pool, extra):
    if "metadata" in extra:
        extra = {"metadata": json.loads('{"a":' * 600 + "1" + "}" * 600)}
    with pytest.raises(InputError, match=r"min_chats|levels deep"):
        pool.add([REFUND | extra])


def test_details_are_not_written_and_placeholders_come_only_when_asked_for(pool, location):
    pool.add_chats([ANA], min_count=1)
    assert "quimby" not in stored_text(location)
    assert nearest(pool, "zebra") == nearest(pool, "zebra", values={"city": "Oslo"}) == []
    assert texts(nearest(pool, "zebra", values={"name": "{Li}"})) == ["Thanks {Li}, the zebra is on its way."]
    assert [reply.blanks for reply in nearest(pool, "zebra", allow_blanks=True)] == [("name",)]
    pool.add_chats([ANA], min_count=1, keep_details=True)
    assert texts(nearest(pool, "zebra")) == [ANA["messages"][1]]


def test_a_number_in_a_canned_reply_is_the_teams(pool):
    pool.add(["Our line is 415-555-0100."])
    pool.add_chats(
        [["I rang 415-555-0100 from 415-555-0132", "415-555-0100 is busy, so I will ring 415-555-0132."]], min_count=1
    )
    assert texts(pool)[1] == "415-555-0100 is busy, so I will ring {phone}."


@pytest.mark.parametrize("way", ["update", "add", "entry", "csv", "sync"])
def test_an_edited_mined_reply_keeps_its_placeholders_and_goes_with_its_chat(pool, location, tmp_path, cli, way):
    pool.add_chats([ANA], min_count=1)
    (entry,), reworded = pool, "Hello {name}, the zebra has left."
    if way == "update":
        pool.update(entry.id, text=reworded)
    elif way in ("add", "entry"):
        pool.add([{"id": entry.id, "text": reworded} if way == "add" else entry])
    else:
        cli("pool", "export", location, "--out", tmp_path / "all.csv")
        cli("pool", "add" if way == "csv" else "sync", location, tmp_path / "all.csv")
    assert nearest(pool, "zebra") == []
    pool.remove_chats(["ana"])
    assert "zebra" not in stored_text(location)


def test_a_mined_reply_that_was_made_canned_is_named_as_kept(pool, caplog):
    pool.add_chats([{"id": "a", "messages": ["hi", "Hello"]}], min_count=1)
    (id,) = pool.add(["Hello"])
    pool.remove_chats(["a"])
    assert id in pool and id in caplog.text and "which stay" in caplog.text


def test_sync_says_what_it_does_and_spares_mined_replies(pool, location, tmp_path, cli):
    pool.add([REFUND, {"id": "old", "text": "Old."}, {"id": "same", "text": "Same."}])
    pool.add_chats([["hi", "Hello"]], min_count=1)
    before = exported(location)
    wanted = [REFUND | {"questions": []}, {"id": "same", "text": "Same."}, {"id": "new", "text": "New."}]
    file = write_lines(tmp_path / "replies.jsonl", wanted)
    said = "+ new\n~ refund (questions)\n- old\n1 added, 1 changed, 1 removed, 1 unchanged."
    assert cli("pool", "sync", location, file, "--dry-run").out.splitlines()[:6] == [
        *("+ new", '    + text: "New."'),
        *("~ refund (questions)", '    - questions: "I want a refund"'),
        *("- old", '    - text: "Old."'),
    ]
    assert exported(location) == before
    assert cli("pool", "sync", location, file).out == said + "\n"
    assert (texts(pool), pool.get("refund").questions) == (["Refunded.", "Same.", "Hello", "New."], ())
    again = json.loads(cli("pool", "sync", location, file, "--json").out)
    assert again.items() >= {"added": [], "changed": {}, "removed": [], "unchanged": 3}.items()


def test_a_sync_that_skips_a_bad_row_removes_nothing(pool, location, tmp_path, cli):
    pool.add([REFUND])
    file = write_lines(tmp_path / "replies.jsonl", [REFUND | {"text": " "}, {"id": "new", "text": "New."}])
    assert "1 added, 0 changed, 0 removed" in cli("pool", "sync", location, file, "--skip-bad-rows").out
    assert texts(pool) == ["Refunded.", "New."]


def test_a_sync_that_is_dry_or_refused_creates_nothing(tmp_path, cli):
    location = tmp_path / "pool.db"
    assert "1 added" in cli("pool", "sync", location, write_lines(tmp_path / "a.jsonl", [REFUND]), "--dry-run").out
    assert "hold chats" in cli("pool", "sync", location, write_lines(tmp_path / "b.jsonl", [ANA]), status=2).err
    cli("pool", "sync", location, write_lines(tmp_path / "c.jsonl", []), status=2)
    assert not location.exists()


def test_a_tenant_gets_only_its_own_wordings_and_messages(pool):
    said = {shop: [f"parcel {shop}", "It has left.", "ok", f"It goes {shop} today."] for shop in ("north", "south")}
    chats = [{"id": shop, "metadata": {"shop": shop}, "messages": said[shop]} for shop in said]
    pool.add_chats(chats, min_count=1, keep_details=True)
    replies = nearest(pool, "parcel south", where={"shop": "north"}, top_k=10)
    assert {reply.text for reply in replies} == {"It has left.", "It goes north today."}
    assert "parcel north" in {reply.matched for reply in replies}
    assert "south" not in str([replace(reply, matched_turn=None) for reply in replies])  # that is the caller's own text
    pool.remove_chats(["north"])
    assert nearest(pool, "parcel", where={"shop": "north"}) == []


def test_a_request_under_way_does_not_keep_a_retagged_reply_for_its_old_tenant(pool):
    pool.add([REFUND])
    request = Request(backend_of(pool).engine.read_turns("I want a refund"), where={"team": "a"})
    with backend_of(pool).viewing(request.where) as view:
        pool.update("refund", metadata={"team": "b"})
        assert texts(nearest(pool, "I want a refund", where={"team": "b"})) == ["Refunded."]
        run_steps(view, request)
    assert nearest(pool, "I want a refund", where={"team": "a"}) == []


def test_feedback_is_masked_exported_for_training_and_erased(pool, location, cli):
    pool.add([REFUND])
    first = pool.feedback("the umbrella is for quimby@example.com", reply_id="refund", accepted=True)
    pool.feedback("is the gazelle in stock", reply_id="refund", accepted=False, chat_id="chat")
    cli("pool", "feedback", location, "-m", "I am Ana Quimby", "--reply-id", "refund", "--text", "No zebra, Ana.")
    assert "quimby" not in stored_text(location)
    groups = [json.loads(line) for line in cli("pool", "export", location, "--format", "feedback").out.splitlines()]
    assert [(group["messages"][0]["content"], group["candidates"], group["labels"]) for group in groups] == [
        ("the umbrella is for {email}", ["Refunded."], [1]),
        ("is the gazelle in stock", ["Refunded."], [0]),
        ("I am {name}", ["Refunded.", "No zebra, {name}."], [0, 1]),
    ]
    assert pool.remove_chats([first, "chat"]) == 2
    assert [word for word in ("umbrella", "gazelle", "zebra") if word in stored_text(location)] == ["zebra"]
    assert "Erased 1 " in cli("pool", "remove", location, "--all-feedback").out
    assert "zebra" not in stored_text(location)


def test_only_the_newest_feedback_is_kept(pool, location, monkeypatch):
    monkeypatch.setattr(verdicts, "MOST_FOR_A_REPLY", 2)
    monkeypatch.setattr(verdicts, "MOST_IN_ALL", 3)
    pool.add_chats([["I want a refund", "Refunded."]], min_count=1)
    (refund,) = pool
    accepted = [pool.feedback(["long " * 10_000] * 31, reply_id=refund.id, accepted=True) for _ in range(3)]
    written = [pool.feedback("hi", text=f"It takes {n} days.") for n in range(5)]
    kept = [record for record in exported(location) if "feedback" in record]
    assert [record["feedback"] for record in kept] == accepted[1:] + written[2:]
    assert len(json.dumps(kept[0])) < 11_000
    assert texts(pool) == ["Refunded.", *(f"It takes {n} days." for n in (2, 3, 4))]


def test_a_rewrite_outlives_its_verdict_on_the_suggestion(pool, monkeypatch):
    monkeypatch.setattr(verdicts, "MOST_FOR_A_REPLY", 1)
    pool.add([REFUND])
    pool.add_chats([["I want a refund", "Refunded."]], min_count=1)
    rewrite = pool.feedback("Do you gift-wrap?", reply_id="refund", text="Yes, we do.")
    pool.feedback("hi", reply_id="refund", accepted=False)
    assert texts(pool) == ["Refunded.", "Yes, we do."]
    assert pool.remove_chats([rewrite]) == 1 and texts(pool) == ["Refunded."]


def test_update_has_a_command(pool, location, cli):
    pool.add([REFUND])
    cli(
        "pool",
        "update",
        location,
        "refund",
        "--replace-questions",
        "--counterexample",
        "No",
        "--metadata",
        '{"team": 2}',
    )
    assert pool.get("refund") == PoolEntry("refund", "Refunded.", (), {"team": 2}, 0, ("No",))
    assert "JSON object" in cli("pool", "update", location, "refund", "--metadata", "team=2", status=2).err
