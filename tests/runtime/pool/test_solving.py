"""An FAQ is solved once, and a large one in parts. An edit still counts at the next reply."""

import asyncio
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from matcher import InputError, Pool, PoolError
from matcher.runtime.pool import backend, pipeline
from matcher.runtime.pool.batches import reply_to_batch
from matcher.runtime.pool.faq import loading
from matcher.runtime.pool.faq.matching import Faq
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.text.messages import alternate
from tests.chats import sentences
from tests.faqs import answer, nearest, open_desk


@pytest.fixture
def calls(monkeypatch):
    """The FAQs that were solved, and the texts that were matched."""
    solved, matched = [], []
    solve, match = Faq._index_wordings, Faq._match
    monkeypatch.setattr(Faq, "_index_wordings", lambda faq: solved.append(len(faq.answers)) or solve(faq))
    monkeypatch.setattr(Faq, "_match", lambda faq, texts: matched.extend(texts) or match(faq, texts))
    return solved, matched


def test_only_a_change_of_texts_or_questions_solves_it_again(own_desk, calls):
    solved, _ = calls
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: answer(own_desk, "my parcel is late"), range(16))) == {"track"}
    own_desk.feedback("hello", reply_id="greeting", accepted=True)
    own_desk.update("hours", metadata={"team": "front desk"}, counterexamples=["Open my parcel"])
    assert nearest(own_desk, "when do you open")[0].metadata == {"team": "front desk"}
    assert solved == [22]
    own_desk.add([{"id": "gift", "text": "Tick the box at checkout.", "questions": ["Do you gift-wrap?"]}])
    assert answer(own_desk, "can you gift wrap it") == "gift"
    assert solved == [22, 23]


def test_an_edit_solves_it_for_the_next_request_unless_none_has_come_for_a_while(own_desk, calls, location, starter):
    solved, _ = calls
    nearest(own_desk, "hello")
    own_desk.add([{"id": "gift", "text": "Tick the box at checkout.", "questions": ["Do you gift-wrap?"]}])
    assert solved == [22, 23]
    ahead = nearest(own_desk, "can you gift wrap it")
    assert solved == [22, 23]
    with open_desk(location, starter) as other:
        expected = [one.probability for one in nearest(other, "can you gift wrap it")]
    assert [one.probability for one in ahead] == pytest.approx(expected, abs=1e-4)
    nearest(own_desk, "hello")
    solved.clear()
    for number in range(8):
        own_desk.add([f"Note {number}."])
    assert solved == [24, 25, 26]


def test_an_edit_that_is_rolled_back_after_solving_changes_no_answer(own_desk, monkeypatch):
    def abandon():
        raise TimeoutError

    before = nearest(own_desk, "my parcel is late")
    monkeypatch.setattr(backend, "before_commit", abandon)
    with pytest.raises(TimeoutError):
        own_desk.update("refund", questions=["my parcel is late"])
    assert nearest(own_desk, "my parcel is late") == before


def test_requests_in_a_batch_get_what_they_get_alone_and_a_bad_one_fails_alone(own_desk, calls):
    texts = ["my parcel is late", "I forgot my pasword", "when do you open", "where is my money"]
    filters = [{}, {"team": "orders"}, {"tema": "orders"}, {}]
    requests = [
        Request.read(alternate([text]), min_probability=0, where=where)
        for text, where in zip(texts, filters, strict=True)
    ]
    results = reply_to_batch(backend_of(own_desk), requests)
    assert isinstance(results[2], InputError) and calls[1][:2] == [texts[0], texts[3]]
    for place in (0, 1, 3):
        alone = own_desk.reply(texts[place], min_probability=0, where=filters[place])
        assert results[place].replies == alone


def test_a_request_that_fails_halfway_takes_no_other_with_it(own_desk, monkeypatch):
    def reply(view, request, real=pipeline.reply):
        if request.top_k == 2:
            raise PoolError("the statement timed out")
        return real(view, request)

    async def ask_all():
        asked = (own_desk.areply("my parcel is late", top_k=1 + (number == 20)) for number in range(30))
        return await asyncio.gather(*asked, return_exceptions=True)

    monkeypatch.setattr(pipeline, "reply", reply)
    results = asyncio.run(ask_all())
    assert isinstance(results.pop(20), PoolError) and {replies[0].id for replies in results} == {"track"}


def test_one_tenants_edit_leaves_anothers_solved(own_desk, calls):
    solved, _ = calls
    before = nearest(own_desk, "my parcel is late", where={"team": "orders"})
    own_desk.update("refund", questions=["My parcel is late, so I want my money back"])
    assert nearest(own_desk, "my parcel is late", where={"team": "orders"}) == before
    assert len(solved) == 1


def test_a_next_turn_matches_only_what_is_new_and_gets_the_same(own_desk, calls, location, starter):
    _, matched = calls
    messages = ["Where is my refund?", "What is your order number?", "48213"]
    nearest(own_desk, messages[:1])
    replies = nearest(own_desk, messages)
    assert sorted(matched) == sorted([*messages, "Where is my refund? 48213"])
    with open_desk(location, starter) as fresh:
        again = nearest(fresh, messages)
    assert [one.probability for one in again] == pytest.approx([one.probability for one in replies], abs=1e-4)


def test_a_long_list_changes_no_probability(own_desk):
    short, long = (nearest(own_desk, "my parcel is late", top_k=count) for count in (2, 100))
    assert long[:2] == short and len(long) == 22
    assert sum(reply.probability for reply in long) <= 1


def test_a_large_pool_is_solved_in_parts(own_desk, calls, monkeypatch):
    solved, _ = calls
    monkeypatch.setattr(loading, "MOST_AT_ONCE", 300)
    rng = random.Random(0)
    things, places = (
        ["kettle", "lamp", "sofa", "drill", "tent", "kayak", "piano", "rug"],
        ["Oslo", "Lima", "Cairo", "Perth", "Quito"],
    )
    own_desk.add(
        {"text": f"Aisle {number}.", "questions": [f"Is {rng.choice(things)} {number} sold in {rng.choice(places)}?"]}
        for number in range(400)
    )
    assert answer(own_desk, ["I forgot my pasword", "What is your name?", "Ana"]) == "password"
    assert answer(own_desk, "How do I cancel my order?", exclude_ids=["cancel"]) is None
    assert answer(own_desk, "Who won the football yesterday?") is None
    assert len(nearest(own_desk, "Is the kettle sold in Oslo?", top_k=50)) == 50
    own_desk.add([{"id": "gift", "text": "Tick the box at checkout.", "questions": ["Do you gift-wrap?"]}])
    assert answer(own_desk, "can you gift wrap it") == "gift"
    assert max(solved) < 100


def test_in_a_large_pool_every_stored_question_wins_as_it_stands(own_desk, monkeypatch):
    monkeypatch.setattr(loading, "MOST_AT_ONCE", 100)
    questions = list(dict.fromkeys(sentences(200, longest=8)))[:120]
    own_desk.add(
        [{"id": "many", "text": "Yes.", "questions": ["Is the walrus asleep?", *questions, "Who fed the yak?"]}]
    )
    assert min(nearest(own_desk, text)[0].probability for text in ("Is the walrus asleep?", "Who fed the yak?")) > 0.97


def test_replies_that_cannot_be_filled_in_do_not_use_up_the_list(pool):
    named = [
        {"text": f"{{name}}, see {n}.", "questions": [f"Where is order {n}?"], "blanks": ["name"]} for n in range(14)
    ]
    pool.add([*named, {"id": "plain", "text": "We open at nine.", "questions": ["When do you open?"]}])
    assert [reply.id for reply in pool.reply("Where is my order?", min_probability=0)] == ["plain"]


@pytest.mark.parametrize("message", ["\ud800", "", "?!", "\0"])
def test_a_message_without_words_gets_silence(own_desk, message):
    assert answer(own_desk, [message]) is None


def test_a_backup_that_is_restored_in_place_brings_back_no_cached_text(starter, tmp_path):
    def reply(shop):
        return {"text": "Answered.", "questions": [f"secret of {shop}"], "metadata": {"shop": shop}}

    path = tmp_path / "pool.db"
    with Pool.open(path, starter) as pool, closing(sqlite3.connect(":memory:")) as backup:
        with closing(sqlite3.connect(path)) as live:
            pool.add(["Hello"])
            live.backup(backup)
            pool.add([reply("north")])
            assert pool.reply("secret", where={"shop": "north"}, min_probability=0)[0].matched == "secret of north"
            backup.backup(live)
        for replies in ([reply("south")], ["One"], ["Two"]):
            pool.add(replies)
        assert pool.reply("secret", where={"shop": "south"}, min_probability=0)[0].matched == "secret of south"
