"""A correction holds for its message and its rewordings, and for nothing else. The latest one counts."""

import pytest

from matcher import Pool
from tests.faqs import answer, nearest
from tests.pools import exported

MISTAKE = "I returned the wrong item by mistake"
GIFT = "How can I return an item that was a present?"


def chance(pool, messages, id):
    return {reply.id: reply.probability for reply in nearest(pool, messages, top_k=10)}.get(id, 0)


@pytest.mark.parametrize("kind", ["counterexample", "rejection"])
def test_a_correction_spares_the_replys_own_questions_and_their_rewordings(own_desk, kind):
    others = "I got the wrong item", "I received the wrong item", "you sent me the wrong item", "my item is broken"
    before = [
        chance(own_desk, message, "damaged") for message in (MISTAKE, "I returned a wrong item by mistake!", *others)
    ]
    if kind == "counterexample":
        own_desk.update("damaged", counterexamples=[MISTAKE])
    else:
        own_desk.feedback(MISTAKE, reply_id="damaged", accepted=False)
    assert chance(own_desk, MISTAKE, "damaged") < before[0] / 5
    assert chance(own_desk, "I returned a wrong item by mistake!", "damaged") < before[1] / 5
    assert [chance(own_desk, message, "damaged") for message in others] == pytest.approx(before[2:], abs=0.03)
    assert answer(own_desk, others[0]) == "damaged"


def test_a_counterexample_holds_while_the_agent_asks_for_details(own_desk):
    messages = [GIFT, "What is your order number?", "48213"]
    assert nearest(own_desk, messages)[0].id == "return"
    own_desk.update("return", counterexamples=[GIFT])
    assert chance(own_desk, messages, "return") == 0


def test_a_rejected_message_that_becomes_a_question_gets_its_reply_also_after_an_export(
    own_desk, location, starter, cli, tmp_path
):
    for _ in range(3):
        own_desk.feedback(GIFT, reply_id="return", accepted=False)
    own_desk.feedback("Can I return a used mattress?", reply_id="return", accepted=False)
    assert answer(own_desk, GIFT) is None
    own_desk.update("return", questions=[GIFT, *own_desk.get("return").questions])
    assert chance(own_desk, GIFT, "return") > 0.95
    assert sum("feedback" in record for record in exported(location)) == 1
    cli("pool", "export", location, "--out", tmp_path / "all.jsonl")
    cli("pool", "add", tmp_path / "copy.db", tmp_path / "all.jsonl")
    with Pool.open(tmp_path / "copy.db", starter) as copy:
        assert answer(copy, GIFT) == "return"


def test_of_a_question_and_a_counterexample_the_newer_counts(own_desk):
    own_desk.update("return", counterexamples=[GIFT, "Return my call"])
    assert own_desk.update("return", questions=[GIFT.lower()]).counterexamples == ("Return my call",)
    assert answer(own_desk, GIFT) == "return"
    own_desk.update("return", counterexamples=[GIFT])
    assert answer(own_desk, GIFT) is None


def test_of_two_verdicts_on_a_canned_reply_the_newer_counts(own_desk):
    for accepted in (False, False, True):
        own_desk.feedback(GIFT, reply_id="return", accepted=accepted)
    assert answer(own_desk, GIFT) == "return"
    own_desk.feedback(GIFT, reply_id="return", accepted=False)
    assert answer(own_desk, GIFT) is None


def test_of_two_ids_with_the_same_text_and_questions_one_answers(own_desk, caplog):
    refund, before = own_desk.get("refund"), chance(own_desk, "when will I be refunded", "refund")
    twin = {"id": "refund-2", "text": refund.text, "questions": refund.questions, "metadata": refund.metadata}
    own_desk.add([twin | {"id": "theirs", "metadata": {"team": "other"}}])
    assert not caplog.text
    own_desk.add([twin])
    assert "'refund' and 'refund-2' have the same text and questions" in caplog.text
    assert chance(own_desk, "when will I be refunded", "refund") == before > 0.5
    assert answer(own_desk, "when will I be refunded", exclude_ids=["refund", "theirs"]) == "refund-2"


@pytest.mark.parametrize("message", ["என் பொருள் எங்கே", "👍👍"])
def test_an_acceptance_counts_for_a_message_that_the_model_cannot_read(own_desk, message):
    for _ in range(3):
        own_desk.feedback(message, reply_id="newsletter", accepted=True)
    assert answer(own_desk, message) == "newsletter"


def test_one_tenants_feedback_does_not_crowd_out_anothers(location, starter):
    with Pool.open(location, starter) as pool:
        shared = {"metadata": {"shop": ["north", "south"]}}
        pool.add({"id": n, "text": f"Answer {n}", "questions": [f"Error {n}"]} | shared for n in range(4))
        pool.feedback("it is all broken", reply_id="3", accepted=True, metadata={"shop": "south"})
        before = nearest(pool, "it is broken", where={"shop": "south"})[0]
        for number in range(120):
            pool.feedback("it is broken", reply_id=str(number % 3), accepted=True, metadata={"shop": "north"})
        assert nearest(pool, "it is broken", where={"shop": "south"})[0] == before and before.id == "3"
