"""Example questions, and the tools that correct them, in both stores."""

import numpy as np
import pytest

from matcher import InputError, Matcher, Pool
from matcher.runtime.pool import calibration
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.store import EVERY_REPLY, memory_index
from matcher.runtime.pool.store.vectors import QUESTIONS
from matcher.runtime.text.messages import alternate
from matcher.runtime.text.terms import terms
from matcher.runtime.text.wording import read_wording
from tests.chats import TOPICS, make_chats, sentences
from tests.faqs import nearest

CANNED = [{"id": id, "text": text, "questions": questions} for id, (questions, text) in TOPICS.items()]


@pytest.fixture
def faq(location, starter):
    with Pool.open(location, starter) as pool:
        pool.add(CANNED)
        yield pool


def chance(pool, messages, id, **options):
    return {reply.id: reply.probability for reply in nearest(pool, messages, top_k=10, **options)}.get(id, 0)


def test_matched_names_the_likest_question(faq):
    assert nearest(faq, "my delivery seems late")[0].matched == "my delivery is late"
    faq.add([{"id": "bare", "text": "Gift vouchers are sold at the till."}])
    first = nearest(faq, "are gift vouchers sold here")[0]
    assert (first.id, first.matched) == ("bare", None)


def test_a_new_question_counts_at_once(faq):
    assert chance(faq, "the doodad fell off again", "refund") < 0.3
    faq.update("refund", questions=[*TOPICS["refund"][0], "the doodad fell off"])
    assert chance(faq, "the doodad fell off again", "refund") > 0.5


def test_a_counterexample_stops_messages_like_it_and_no_others(faq):
    assert chance(faq, "cancel my plan to visit", "cancel") > 0.5
    faq.update("cancel", counterexamples=["cancel my plan to visit"])
    assert chance(faq, "Cancel my plan to visit!", "cancel") == 0
    assert chance(faq, "please cancel my plan to visit you", "cancel") < 0.2
    assert chance(faq, "please cancel my plan", "cancel") > 0.5


def test_an_exclusion_leaves_the_others_as_unlikely_as_they_were(faq):
    before = chance(faq, "where is my package", "invoice")
    assert chance(faq, "where is my package", "invoice", exclude_ids=["delivery"]) == pytest.approx(before, abs=0.02)


def test_one_tenants_replies_do_not_weaken_anothers(location, starter):
    def of(tenant):
        return [reply | {"id": f"{tenant}-{reply['id']}", "metadata": {"tenant": tenant}} for reply in CANNED]

    with Pool.open(location, starter) as pool:
        pool.add(of("a"))
        alone = chance(pool, "I have lost my password", "a-password", where={"tenant": "a"})
        pool.add(of("b") + of("c"))
        for tenant in "abc":
            beside = chance(pool, "I have lost my password", f"{tenant}-password", where={"tenant": tenant})
            assert beside == pytest.approx(alone, abs=0.01) and beside > 0.5


def test_canned_and_mined_replies_share_a_pool(faq):
    faq.add_chats(make_chats(40), min_count=1)
    faq.add([{"id": "gift", "text": "Ask at the till.", "questions": ["do you sell gift vouchers"]}])
    assert nearest(faq, "do you sell any gift vouchers?")[0].id == "gift"
    assert nearest(faq, "I forgot my password")[0].id == "password"
    assert nearest(faq, "thanks, bye")[0].text.endswith("goodbye!")


def test_a_model_without_vectors_goes_by_spelling(location, trained):
    with Pool.open(location, Matcher.load(trained("dua"))) as pool:
        pool.add(CANNED)
        assert [reply.id for reply in pool.reply("forgot the password", min_probability=0.5)] == ["password"]
        assert pool.reply("grub fails after upgrading", min_probability=0.5) == []


def calibrate(pool, labelled):
    calibration.calibrate(backend_of(pool), [], labelled, {}, force=True)


def test_labels_calibrate_the_probabilities(faq):
    asked = [(f"{text} {tail}", id) for id, (texts, _) in TOPICS.items() for text in texts for tail in ("now", "sir")]
    before = chance(faq, "reset my password today", "password")
    # Half of the labels say that no reply fits, so the pool should be about half sure.
    calibrate(faq, [(alternate([text]), label) for text, id in asked for label in (id, None)])
    assert before > 0.75 and 0.3 < chance(faq, "reset my password today", "password") < 0.7
    with pytest.raises(InputError, match="no reply with the id 'refunds'"):
        calibrate(faq, [(alternate(["hi"]), "refunds")])
    with pytest.raises(InputError, match="needs 20 questions"):
        calibrate(faq, [(alternate([text]), id) for text, id in asked[:5]])


def test_labels_that_all_have_a_reply_do_not_teach_that_one_always_fits(faq, caplog):
    asked = [(f"{text} {tail}", id) for id, (texts, _) in TOPICS.items() for text in texts for tail in ("now", "sir")]
    calibrate(faq, [(alternate([text]), id) for text, id in asked])
    assert "stays cautious" in caplog.text and chance(faq, "reset my password today", "password") > 0.5
    assert faq.reply("when do you open a window", min_probability=0.9) == []


def test_sign_bits_find_what_an_exact_search_finds_after_edits_too(tmp_path, starter, monkeypatch):
    texts = list(dict.fromkeys(sentences(300, longest=8)))
    monkeypatch.setattr(memory_index, "_MOST_EXACT", 50)
    monkeypatch.setattr(memory_index, "_RECHECKED", 40)
    with Pool.open(tmp_path / "pool.db", starter) as pool:
        backend = backend_of(pool)
        vectors = backend.engine.vectors(texts, "turn")
        for stored, removed in ((200, 0), (210, 5), (len(texts), 20)):
            pool.add([{"id": n, "text": "Yes.", "questions": [texts[n]]} for n in range(len(pool), stored)])
            pool.remove(map(str, range(removed)))
            with backend.viewing({}) as view:
                for vector in vectors[:20]:
                    found = view.index.nearest(view, QUESTIONS, vector, EVERY_REPLY, 1)
                    assert found.vectors[0] @ vector == pytest.approx(
                        np.max(vectors[removed:stored] @ vector), abs=0.01
                    )


def test_only_the_ends_of_a_long_message_are_read(faq):
    def around(middle):
        return f"I forgot my password {'so ' * 2000}{middle}{' so' * 2000} please"

    assert nearest(faq, around("where is my parcel " * 1000)) == nearest(faq, around(""))
    swelling = "\ufdfa" * 90_000  # each becomes four words when it is normalised
    assert len(terms(swelling)) < 1000 and len(read_wording(swelling).words) < 1000
