"""Each change is a revision, and none undoes another's work by accident."""

import csv
import json
from dataclasses import replace

import pytest

from matcher import InputError, Pool
from matcher.runtime.pool.pool import backend_of
from tests.chats import write_lines
from tests.faqs import DESK, answer
from tests.pools import exported, restore, stored_text

EDITS = {
    "text": (lambda pool: pool.update("cancel", text="Ring us."), "the text 'Ring us.' would be replaced"),
    "question": (
        lambda pool: pool.update("cancel", questions=[*pool.get("cancel").questions, "Call it off"]),
        "the question 'Call it off' would be lost",
    ),
    "dropped question": (lambda pool: pool.update("cancel", questions=[]), "was taken out, and would come back"),
    "counterexample": (lambda pool: pool.update("cancel", counterexamples=["Keep it"]), "'Keep it' would be lost"),
    "removal": (lambda pool: pool.remove(["cancel"]), "cancel: it was removed in the pool, and would come back"),
    "replacement": (
        lambda pool: pool.add([replace(pool.get("cancel"), text="Ring us.")]),
        "the text 'Ring us.' would be replaced",
    ),
}


@pytest.fixture
def loaded(location, starter, cli):
    cli("pool", "add", location, DESK)
    with Pool.open(location, starter) as pool:
        yield pool


def with_text(source, target, id, text):
    rows = list(csv.DictReader(source.read_text(encoding="utf-8-sig").splitlines(keepends=True)))
    column = "reply" if "reply" in rows[0] else "text"
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {column: text} if row["id"] == id else row for row in rows)
    return target


@pytest.mark.parametrize("command", ["sync", "add"])
@pytest.mark.parametrize("kind", EDITS)
def test_a_file_undoes_an_edit_only_if_forced_and_that_can_be_undone(loaded, location, cli, command, kind):
    edit, loss = EDITS[kind]
    original = loaded.get("cancel")
    edit(loaded)
    edited, before = loaded.get("cancel"), exported(location)
    refusal = cli("pool", command, location, DESK, status=2).err
    assert loss in refusal and "--force" in refusal and exported(location) == before
    cli("pool", command, location, DESK, "--force")
    assert loaded.get("cancel") == original
    cli("pool", "restore", location, 2)
    assert loaded.get("cancel") == edited


def test_a_sync_removes_no_reply_that_was_written_in_the_pool(loaded, location, cli):
    loaded.add([{"id": "gift", "text": "We wrap gifts."}])
    assert "gift: it is not known to come from a file" in cli("pool", "sync", location, DESK, status=2).err
    dry = cli("pool", "sync", location, DESK, "--dry-run").out
    assert '- text: "We wrap gifts."' in dry and "needs --force" in dry


def test_a_file_that_has_the_edits_needs_no_force(loaded, location, cli, tmp_path):
    loaded.update("cancel", counterexamples=["Keep it"])
    loaded.update("return", text="Send it back.")
    cli("pool", "export", location, "--out", tmp_path / "all.csv")
    cli("pool", "sync", location, with_text(tmp_path / "all.csv", tmp_path / "new.csv", "cancel", "Ring us."))
    cli("pool", "sync", location, with_text(tmp_path / "new.csv", tmp_path / "new.csv", "return", "Post it."))
    assert (loaded.get("cancel").text, loaded.get("cancel").counterexamples) == ("Ring us.", ("Keep it",))
    assert loaded.get("return").text == "Post it."


def test_a_file_may_change_its_own_cells_and_drop_a_few_rows_but_not_most(loaded, location, cli, tmp_path):
    lines = DESK.read_text().replace("cancel,orders", "cancel,billing").splitlines(keepends=True)
    (tmp_path / "most.csv").write_text("".join(lines[:-3]))
    assert "1 changed, 3 removed" in cli("pool", "sync", location, tmp_path / "most.csv").out
    (tmp_path / "few.csv").write_text("".join(lines[:7]))
    assert "13 of 19 replies would be removed" in cli("pool", "sync", location, tmp_path / "few.csv", status=2).err


def test_a_program_replaces_its_own_replies_but_no_update(pool):
    for text in ("One.", "Two."):
        pool.add([{"id": "a", "text": text}])
    pool.update("a", counterexamples=["No"])
    with pytest.raises(InputError, match="the counterexample 'No' would be lost"):
        pool.add([{"id": "a", "text": "Three."}])
    pool.add([{"id": "a", "text": "Three.", "counterexamples": ["No"]}])


def test_a_sync_spares_what_may_be_edits_of_an_older_format(location, starter, cli, tmp_path):
    restore(1, location)
    with Pool.open(location, starter) as pool:
        entries = [{"id": entry.id, "text": entry.text} for entry in pool if not entry.count]
    file = write_lines(tmp_path / "replies.jsonl", entries)
    assert "would be lost" in cli("pool", "sync", location, file, status=2).err


def test_a_question_is_added_and_replacing_is_asked_for_by_name(loaded, location, cli):
    before = loaded.get("cancel").questions
    cli("pool", "update", location, "cancel", "--question", "Call it off", "--drop", before[0])
    assert loaded.get("cancel").questions == (*before[1:], "Call it off")
    assert "--replace-questions" in cli("pool", "update", location, "cancel", "--question", "", status=2).err
    cli("pool", "update", location, "cancel", "--question", "Stop it", "--replace-questions")
    assert loaded.get("cancel").questions == ("Stop it",)


def test_a_stale_edit_is_refused_and_feedback_makes_none_stale(loaded):
    read = loaded.get("cancel")
    loaded.feedback("Call it off", reply_id="cancel", accepted=True)
    first = loaded.update("cancel", questions=[*read.questions, "One"], revision=read.revision)
    with pytest.raises(InputError, match="read it again"):
        loaded.update("cancel", questions=[*read.questions, "Two"], revision=read.revision)
    assert loaded.get("cancel") == first and first.revision > read.revision


def test_history_shows_old_and_new_and_a_restore_is_a_revision_too(loaded, location, cli):
    old = loaded.get("cancel").text
    loaded.update("cancel", text="Ring\x1b us.")
    loaded.add_chats([["hi", "Hello"]], min_count=1)
    loaded.feedback("Call it off", reply_id="cancel", accepted=False)
    assert "Restoring 4 undoes this" in cli("pool", "restore", location, 1).out
    revisions = list(map(json.loads, cli("pool", "history", location, "--json").out.splitlines()))
    assert [(one["revision"], one["command"]) for one in revisions] == [
        *((5, "restore"), (4, "feedback"), (2, "update"), (1, "import"))
    ]
    (change,) = revisions[2]["changes"]
    assert (change["reply"], change["before"], change["after"]) == ("cancel", {"text": old}, {"text": "Ring\x1b us."})
    shown = cli("pool", "history", location).out
    assert old in shown and "Call it off" in shown and "\x1b" not in shown
    assert "revisions 0 to 5, and not 6" in cli("pool", "restore", location, 6, status=2).err


def test_a_removed_reply_comes_back_with_its_uses_and_feedback(loaded, location):
    loaded.add_chats(
        [{"id": id, "messages": [f"{id} off", loaded.get("cancel").text]} for id in ("okapi", "zebra")], min_count=1
    )
    loaded.feedback("Call it off", reply_id="cancel", accepted=False)
    loaded.remove_chats(["zebra"])
    before = exported(location)
    loaded.remove(["cancel"])
    assert loaded.restore(4) == 2
    assert sorted(map(json.dumps, before)) == sorted(json.dumps(one) for one in exported(location) if one in before)


def test_history_grows_with_the_edit_and_can_be_pruned(pool, location, cli):
    pool.add({"id": n, "text": f"Reply {n}.", "questions": [f"okapi {n} {m}" for m in range(40)]} for n in range(30))
    pool.update("0", text="A zebra.")
    for number in range(5):
        pool.update("0", text="A gnu.", questions=[*pool.get("0").questions, f"More {number}"])
    with backend_of(pool).store.transaction() as db:
        ((size,),) = db.run("SELECT sum(length(undo)) FROM changes")
    assert size < 400
    assert "--force" in cli("pool", "history", location, "--prune", 3, status=2).err
    assert "zebra" in stored_text(location)
    cli("pool", "history", location, "--prune", 3, "--force")
    assert "zebra" not in stored_text(location)
    with pytest.raises(InputError, match="revisions 3 to"):
        pool.restore(2)
    pool.restore(3)
    assert pool.get("0").questions[-2:] == ("okapi 0 39", "More 0")


def test_a_calibration_that_silences_the_pool_needs_force_and_can_be_undone(loaded, location, cli, tmp_path):
    asked = [(f"{text} please", entry.id) for entry in loaded for text in entry.questions]
    lines = [{"messages": text, "reply": None if number % 5 else id} for number, (text, id) in enumerate(asked)]
    file, message = write_lines(tmp_path / "labels.jsonl", lines), "I need to cancel an order"
    refusal = cli("pool", "calibrate", location, file, status=2).err
    assert "would answer 0%" in refusal and "labels say that no reply fits" in refusal
    assert answer(loaded, message) == "cancel"
    shown = cli("pool", "calibrate", location, file, "--force").out
    assert "before  after" in shown and "to 1 undoes it" in shown and answer(loaded, message) is None
    cli("pool", "restore", location, 1)
    assert answer(loaded, message) == "cancel"


@pytest.mark.parametrize("question", ["A | B", "One\ntwo", "One\r\ntwo", " wide  gap ", '["a"]', '["a', "=1", "a |\nb"])
def test_a_question_survives_a_csv_export(pool, location, model, cli, tmp_path, question):
    pool.add([{"id": "a", "text": "Yes.", "questions": [question, "Plain"], "counterexamples": [question]}])
    cli("pool", "export", location, "--out", tmp_path / "all.csv")
    cli("pool", "add", tmp_path / "copy.db", tmp_path / "all.csv", "--model", model)
    assert exported(tmp_path / "copy.db") == exported(location)


def test_a_synced_export_does_not_clear_the_way_for_an_older_file(loaded, location, cli, tmp_path):
    loaded.update("cancel", counterexamples=["Keep it"])
    cli("pool", "export", location, "--out", tmp_path / "all.csv")
    cli("pool", "sync", location, tmp_path / "all.csv")
    assert "'Keep it' would be lost" in cli("pool", "sync", location, DESK, status=2).err


def test_edits_are_guarded_after_their_history_is_pruned(loaded, location, cli):
    loaded.update("cancel", questions=[])
    loaded.remove(["track"])
    cli("pool", "history", location, "--prune", 3, "--force")
    refusal = cli("pool", "sync", location, DESK, status=2).err
    assert "cancel: it was edited before the history begins" in refusal and "track: it was removed" in refusal


def test_an_add_of_an_entry_that_was_read_before_anothers_add_is_refused(loaded):
    read = loaded.get("cancel")
    loaded.add([replace(read, text="One.")])
    with pytest.raises(InputError, match=r"'One\.' would be replaced"):
        loaded.add([replace(read, text="Two.")])


def test_undoing_that_a_mined_reply_was_made_canned_leaves_it_mined(pool, location):
    pool.add_chats([["Is it sent?", "It left today."], ["Has it gone?", "It left today."]], min_count=2)
    before = exported(location)
    (id,) = pool.add([{"text": "It left today.", "questions": ["Where is it?"]}])
    pool.update(id, text="It has left.")
    pool.feedback("Is it late?", reply_id=id, accepted=False)
    after = exported(location)
    for revision, expected in ((1, before), (4, after), (1, before)):
        pool.restore(revision)
        assert [record for record in exported(location) if "erased" not in record] == expected


def test_a_higher_min_count_spares_a_mined_reply_that_someone_has_edited(pool):
    chats = [["Is it sent?", "It left today."]]
    pool.add_chats(chats, min_count=1)
    (entry,) = pool
    edited = pool.update(entry.id, text="It has left.")
    pool.add_chats(chats, min_count=2)
    assert list(pool) == [edited]
