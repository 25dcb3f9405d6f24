import asyncio
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from matcher import InputError, Matcher, Pool
from matcher.runtime.pool.keywords import Query
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.text.messages import alternate
from matcher.runtime.text.terms import terms
from tests.chats import TOPICS, make_chats
from tests.faqs import nearest


@pytest.fixture
def mined(pool):
    pool.add_chats(make_chats(100), min_count=1)
    return pool


@pytest.mark.parametrize("strategy", ["combined", "keywords"])
def test_each_question_finds_its_answer(mined, strategy):
    for questions, answer in TOPICS.values():
        replies = nearest(mined, questions[0], strategy=strategy)
        assert replies[0].text == answer
        assert sum(reply.probability for reply in replies) <= 1


@pytest.mark.parametrize("arch", ["smn-dynamic", "dua"])
@pytest.mark.parametrize("strategy", ["combined", "keywords"])
def test_a_model_without_vectors_replies_too(location, trained, arch, strategy):
    with Pool.open(location, Matcher.load(trained(arch))) as pool:
        pool.add_chats(make_chats(50), min_count=1)
        assert nearest(pool, "退款", strategy=strategy)[0].text == "退款已经发出。"


def test_the_papers_query_adds_five_rare_words_of_earlier_turns(pool):
    pool.add(["alpha bravo delta golf kilo lima common", "common final", "common lima", "common kilo lima"])
    with backend_of(pool).viewing({}) as view:
        query = Query.build(view, alternate(["common lima kilo golf unheard", "delta bravo alpha", "final"]))
    assert set(query.holding) == {"final", "alpha", "bravo", "delta", "golf", "kilo"}


def test_keywords_find_the_same_with_a_condition_that_leaves_nothing_out(mined):
    with backend_of(mined).store.transaction() as db:
        wanted = [term for questions, _ in TOPICS.values() for term in terms(questions[0])]
        found = db.search(wanted, "", [], 7)
        assert len(found) == 7
        assert found == db.search(wanted, "documents.key > ?", [-1], 7)


@pytest.mark.parametrize("message", ["""what's "up"? AND e-mail*""", "NOT e-mail OR (", "e-mail' | !x & \\ %s ?"])
def test_search_syntax_is_ordinary_text(pool, message):
    pool.add(["Send an e-mail, and do not wait.", "We open at nine."])
    assert [reply.text for reply in nearest(pool, message, strategy="keywords")] == ["Send an e-mail, and do not wait."]


def test_a_question_from_elsewhere_gets_no_reply(mined):
    assert mined.reply("when do you open", min_probability=0.3)
    assert mined.reply("grub fails after upgrading kernel modules", min_probability=0.3) == []


def test_canned_replies_follow_a_change_of_subject(location, starter):
    # In the tiny model's few dimensions, unrelated questions are alike by chance.
    earlier = ["do you sell gift vouchers", "Ask at the till.", "grub fails after upgrading kernel modules", "Hm."]
    with Pool.open(location, starter) as pool:
        pool.add(
            [
                {"id": "gift", "text": "Ask at the till.", "questions": ["do you sell gift vouchers"]},
                {"id": "park", "text": "Behind the shop.", "questions": ["where can I park my car"]},
            ]
        )
        assert [reply.id for reply in pool.reply([*earlier, "where can I park"], min_probability=0.3)] == ["park"]
        assert pool.reply(earlier[:3], min_probability=0.3) == []


def test_a_new_reply_wins_without_a_history(mined):
    mined.add(
        [{"id": "gift", "text": "Gift vouchers are sold at the till.", "questions": ["do you sell gift vouchers"]}]
    )
    assert nearest(mined, "I want gift vouchers")[0].id == "gift"


@pytest.mark.parametrize("strategy", ["combined", "keywords"])
def test_filters_apply_before_the_shortlist_is_cut(pool, strategy):
    crowd = [{"text": f"Your refund {n} is on its way.", "metadata": {"team": "billing"}} for n in range(300)]
    pool.add(
        [
            *crowd,
            {
                "id": "it",
                "text": "Ask about the refund elsewhere, please.",
                "metadata": {"team": ["it", "hr"], "tier": 2},
            },
        ]
    )

    def ids(**options):
        return [reply.id for reply in nearest(pool, "can I get a refund", strategy=strategy, **options)]

    assert ids(where={"team": "it"}) == ids(where={"team": ["hr", "sales"], "tier": 2.0}) == ["it"]
    assert ids(where={"team": "it", "tier": "2"}) == ids(where={"team": "it"}, exclude_ids=["it"]) == []
    best = ids(top_k=60)
    assert len(best) == 60 and len(set(ids(exclude_ids=best)) - set(best)) == 3


def test_sent_replies_can_be_left_out(mined):
    messages = ["when do you open", "We open at nine.", *["hello", "Hi"] * 5, "when do you open"]
    assert "We open at nine." in [reply.text for reply in nearest(mined, messages, top_k=20)]
    assert "We open at nine." not in [reply.text for reply in nearest(mined, messages, top_k=20, exclude_sent=True)]


@pytest.mark.parametrize(
    "options", [{"top_k": 0}, {"min_probability": 2}, {"where": "x"}, {"exclude_ids": "abc"}, {"strategy": "magic"}]
)
def test_a_bad_option_is_named(pool, options):
    with pytest.raises(InputError, match=next(iter(options))):
        nearest(pool, "hi", **options)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_coroutines_and_forked_children_reply_while_a_writer_works(mined):
    def best(number=0):
        if number % 8 == 1:
            mined.add([f"Filler {number}"])
        return nearest(mined, "when do you open")[0].text

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(best, range(48))) == {"We open at nine."}
    assert asyncio.run(mined.areply("when do you open"))[0].text == "We open at nine."
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=lambda: results.put(best(1)), daemon=True).start()
    assert results.get(timeout=60) == best() == "We open at nine."
