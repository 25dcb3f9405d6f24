"""What the console does to a pool: searching it, correcting it, and taking one change back."""

import pytest

from matcher.runtime.errors import ConflictError
from matcher.runtime.pool.edit import restoring
from matcher.runtime.pool.edit.teaching import Correction, teach
from matcher.runtime.pool.entries import read_reply
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.text.messages import alternate
from tests.pools import exported

REPLIES = [
    {"id": "double-charge", "text": "Shipping is paid once.", "metadata": {"team": "Billing", "tier": 2}},
    {"id": "hours", "text": "From nine (100% sure).", "questions": ["Wann ÖFFNET ihr?"], "metadata": {"team": "Büro"}},
]


def correct(pool, **parts):
    with backend_of(pool).writing("correction") as writer:
        feedback = teach(writer, Correction(**parts))
    return [backend_of(pool).last_written()], feedback


def undo(pool, revisions, feedback=()):
    with backend_of(pool).writing("undo") as writer:
        restoring.undo(writer, revisions, feedback, {})


def test_a_search_finds_half_words_ids_and_metadata(pool):
    pool.add(REPLIES)
    searches = {
        **dict.fromkeys(("shippi", "Double-Charge", "charge", "bill", "billing shipped", "2"), "double-charge"),
        **dict.fromkeys(("öffn", "BÜRO", "sure", "100%"), "hours"),
        **dict.fromkeys(("team", "%", "_", "ipping", "billing nine"), ""),
    }
    with backend_of(pool).reading() as lookup:
        found = {text: " ".join(one.id for one in lookup.with_keys(lookup.search(text)).values()) for text in searches}
        assert found == searches and lookup.metadata_values() == {"team": ["Billing", "Büro"], "tier": ["2"]}


def test_a_correction_is_one_change_and_undoing_it_leaves_others_work(pool, location):
    pool.add(REPLIES)
    reply = read_reply({"id": "new", "text": "At ten.", "questions": ["Sundays?"]})
    made = correct(pool, turns=alternate(["Sundays?"]), wrong="hours", examples=("Sundays?",), reply=reply)
    assert pool.get("hours").counterexamples == ("Sundays?",) and len(pool.history()[0]["changes"]) == 3
    pool.update("double-charge", text="A colleague's.")
    undo(pool, *made)
    assert [(entry.text, entry.counterexamples) for entry in pool] == [("A colleague's.", ()), (REPLIES[1]["text"], ())]
    assert not [record for record in exported(location) if "verdict" in record]
    with pytest.raises(ConflictError, match="nothing to take back"):
        undo(pool, *made)


def test_a_change_that_was_built_on_is_not_undone_until_that_is(pool):
    pool.add(REPLIES)
    first, second = (pool.update("hours", text=text).revision for text in ("One.", "Two."))
    with pytest.raises(ConflictError, match=r"'Two\.' has been changed again"):
        undo(pool, [first])
    undo(pool, [second])
    undo(pool, [first])
    assert pool.get("hours").text == REPLIES[1]["text"]


def test_feedback_on_a_mined_reply_is_undone_too(pool, location):
    pool.add_chats([["Are you open?", "We are open all day."]], min_count=1)
    before, (mined,) = exported(location), pool
    undo(pool, *correct(pool, turns=alternate(["Are you closed?"]), wrong=mined.id))
    assert exported(location) == before


def test_a_correction_that_fails_stores_none_of_its_parts(pool):
    pool.add(REPLIES)
    with pytest.raises(ConflictError, match="deleted meanwhile"):
        correct(pool, turns=alternate(["Sundays?"]), wrong="hours", right="gone", examples=("Sundays?",))
    assert len(pool.history()) == 1
