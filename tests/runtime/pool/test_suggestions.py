"""Replies mined from chats: twins, prefixes, feedback and tenants, in both stores."""

import numpy as np
import pytest

from matcher import InputError, Pool
from matcher.runtime.folder import STARTER, read_manifest
from matcher.runtime.pool.pipeline import run_steps
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.store import StoredReply
from matcher.runtime.pool.store.priors import Depth
from matcher.runtime.pool.suggest.look_alikes import BY_MEANING, LookAlikes, choose_diverse, meaning_cosines
from matcher.runtime.text.facts import read_facts
from matcher.runtime.text.messages import alternate
from tests.chats import make_chats
from tests.faqs import nearest
from tests.pools import stored_text

ASKED = "I want to return these boots"
NAME = ["May I have your full name?", "May I have your full name, please?", "may i have your full name"]
OTHERS = ["Let me check that for you.", "Let me see the receipt first.", "Why do you want to send them back?"]


@pytest.fixture
def shop(location, starter):
    with Pool.open(location, starter) as pool:
        pool.add_chats([[ASKED, text] for text in (*NAME, NAME[0], *OTHERS)], min_count=1)
        yield pool


def texts(pool, messages=ASKED, **options):
    return [reply.text for reply in nearest(pool, messages, **options)]


def covered(probabilities, canned=False, wordings=("Hello", "Hi", "Bye")):
    """Of three replies, the first two mean the same."""
    replies = [StoredReply(n, str(n), text, "", "{}", "", canned, 1) for n, text in enumerate(wordings)]
    look_alikes = LookAlikes(replies, np.array([[1.0, 0], [1, 0], [0, 1]]), BY_MEANING)
    chosen = choose_diverse(look_alikes, np.array(probabilities), np.argsort(probabilities)[::-1].tolist(), 3)
    return [(wordings[place], round(probability, 6)) for place, probability in chosen]


def test_wordings_pool_their_weight_and_the_likeliest_stands_for_them():
    assert covered([0.2, 0.3, 0.4]) == [("Hi", 0.5), ("Bye", 0.4)]


def test_canned_replies_and_those_that_contradict_never_merge():
    assert covered([0.2, 0.3, 0.4], canned=True) == [("Bye", 0.4), ("Hi", 0.3), ("Hello", 0.2)]
    assert len(covered([0.2, 0.3, 0.4], wordings=("It costs $5", "It costs $9", "Bye"))) == 3


@pytest.mark.parametrize(
    ("one", "other", "differ"),
    [
        ("It takes 3 days.", "It takes 5 days.", True),
        ("It takes three days.", "It takes five days.", True),
        ("It takes three days.", "That will take 3 days.", False),
        ("Your order has shipped.", "Your order hasn't shipped.", True),
        ("There is a charge for that.", "There is no charge for that.", True),
        ("It is in stock.", "I'm afraid it is not.", True),
        ("Yes, you can.", "No, you can't.", True),
        ("可以退款", "不可以退款", True),
        ("I cannot refund it.", "I am unable to refund it.", False),
        ("No problem, have a nice day!", "Have a nice day!", False),
        ("We ship with FedEx.", "We ship with DHL.", True),
        ("Anna will call you.", "Peter will call you.", True),
        ("Hello, How can I help?", "Welcome to Acme, how can I help?", False),
    ],
)
def test_a_number_a_name_or_a_not_sets_replies_apart(one, other, differ):
    assert read_facts(one).contradict(read_facts(other)) == read_facts(other).contradict(read_facts(one)) == differ


def test_a_list_says_nothing_twice(shop):
    assert len(set(texts(shop, top_k=10)) & set(NAME)) == 1
    assert not set(texts(shop, [ASKED, NAME[1], "why?"], top_k=10, exclude_sent=True)) & set(NAME)


def test_a_prefix_searches_the_whole_pool(pool):
    pool.add_chats(
        [*make_chats(150), ["zebra", "Let’s  see, 100% of it."], ["zebra", "Letters come by post."]], min_count=1
    )
    assert texts(pool, "when do you open", prefix="let's see") == ["Let’s  see, 100% of it."]
    assert len(texts(pool, "when do you open", prefix="LET")) == 2
    assert texts(pool, prefix="Let ") == texts(pool, prefix="%") == texts(pool, prefix="L_t") == []
    assert texts(pool, "when do you open", prefix="")[0] == "We open at nine."
    with pytest.raises(InputError, match="prefix"):
        nearest(pool, "hi", prefix=3)


def test_a_prefix_runs_through_a_filled_placeholder(pool):
    pool.add([{"text": "Thanks, {name}, one moment.", "blanks": ["name"]}, "Thanks, all done."])
    assert texts(pool, prefix="Thanks, Ana, o", values={"name": "Ana"}) == ["Thanks, Ana, one moment."]
    assert texts(pool, prefix="Thanks, A") == ["Thanks, all done."]


def test_feedback_changes_the_next_answer_for_like_questions_until_it_is_erased(shop):
    like, unlike = "I want to return these shoes", "what time do you close on Sunday"
    before = nearest(shop, like)
    first, *_, last = nearest(shop, ASKED)
    given = [shop.feedback(ASKED, reply_id=last.id, accepted=True)]
    assert texts(shop)[0] == texts(shop, like)[0] == last.text
    given += [shop.feedback(ASKED, text="Boots go back free of charge.") for _ in range(2)]
    assert texts(shop)[0] == texts(shop, like)[0] == "Boots go back free of charge."
    assert texts(shop, unlike, min_probability=0.01) == []
    shop.remove_chats(given)
    after = {reply.id: reply.probability for reply in nearest(shop, like)}
    assert after == pytest.approx({reply.id: reply.probability for reply in before}) and texts(shop)[0] == first.text


def test_a_frozen_encoders_lower_cosines_still_make_twins(frozen_model):
    replies = [StoredReply(n, str(n), text, "", "{}", "", False, 1) for n, text in enumerate(["Hello", "Hi"])]

    def are_twins(folder):
        cosines = meaning_cosines(read_manifest(folder))
        return LookAlikes(replies, np.array([[1, 0], [0.7, 0.714]]), cosines).are_twins(0, 1)

    assert are_twins(frozen_model) and not are_twins(STARTER)


def test_a_question_that_was_asked_does_not_stand_for_those_like_it():
    replies = [StoredReply(n, str(n), text, "", "{}", "", False, 1) for n, text in enumerate(["Name?", "Full name?"])]
    look_alikes = LookAlikes(replies, np.array([[0.96, 0.28], [0.6, 0.8]]), BY_MEANING)

    def first(**options):
        return choose_diverse(look_alikes, np.array([0.5, 0.3]), [0, 1], 1, **options)[0].place

    assert (first(), first(asked=np.array([[1.0, 0]]))) == (0, 1)


@pytest.mark.parametrize(("scores", "count"), [([9, 1, 0, 0, 0], 2), ([9, 8, 8, 4, 0], 4), ([], 2)])
def test_a_search_reaches_as_far_as_the_probability_spreads(scores, count):
    assert Depth(2, 5).for_scores(np.array(scores, float)) == count


def test_a_rejected_suggestion_gives_way_to_another_reply_and_not_to_its_twin(location, starter):
    farewells = ["Have a great day", "have a great day", "Have a great day!", "Have a nice day."]
    chats = [[f"No, that is all, thanks{'!' * n}", text] for text in farewells for n in range(8)]
    chats += [[f"No, that is all, thanks{'?' * n}", "Glad I could help."] for n in range(8)]
    said, elsewhere = "No, that is all, thanks", "That is all"
    with Pool.open(location, starter) as pool:
        pool.add_chats(chats)
        first = pool.reply(said)[0]
        assert first.text in farewells
        pool.feedback(said, reply_id=first.id, accepted=False)
        assert [reply.text for reply in (*pool.reply(said), *nearest(pool, said))] == ["Glad I could help."] * 2
        assert pool.reply(elsewhere)[0].text in farewells
        pool.feedback(said, reply_id=first.id, accepted=True)  # the click was a mistake
        assert pool.reply(said)[0].text in farewells


def test_one_rejection_does_not_outvote_many_acceptances(pool):
    pool.add_chats(make_chats(150))
    first = nearest(pool, "when do you open")[0]
    for accepted in (True, True, False):
        pool.feedback("when do you open", reply_id=first.id, accepted=accepted)
    assert nearest(pool, "when do you open")[0].id == first.id


def test_what_one_chat_alone_said_is_neither_offered_nor_stored(pool, location):
    lone = "I see that you started this refund by phone."
    pool.add_chats([["Where is my refund?", lone], *[[f"Refund{'?' * n}", "It is on its way."] for n in (1, 2)]])
    assert [reply.text for reply in nearest(pool, "Where is my refund?")] == ["It is on its way."]
    assert "by phone" not in stored_text(location)


def test_rare_spellings_of_one_reply_count_together(pool):
    texts = ["it left today", "It left today.", "It costs 1.50.", "It costs 150.", "No, it is.", "No it is."]
    pool.add_chats([[f"Tell me{'!' * n}", text] for n, text in enumerate(texts)])
    assert [(entry.text, entry.count) for entry in pool] == [("It left today.", 2)]


@pytest.mark.parametrize(
    "said",
    [
        ["KXQ7-PL92"],
        ["yes"],
        ["Your username is:"],
        ["Here is your new password.", "qwzkvbrtxa"],
        ["好"],
    ],
)
def test_no_fragment_is_offered(pool, said):
    def chat(number):
        asked = {"role": "user", "content": f"I cannot log in{'!' * number}"}
        return [asked, *({"role": "assistant", "content": text} for text in said)]

    pool.add_chats([chat(0), chat(1), *[[f"I cannot log in{'?' * n}", "Let me check."] for n in (1, 2)]])
    offered = pool.reply("I cannot log in", min_probability=0, allow_blanks=True)
    assert [reply.text for reply in offered] == ["Let me check."]


def test_a_canned_reply_may_be_one_word(pool):
    pool.add([{"id": "yes", "text": "Yes", "questions": ["Are you open today?"]}])
    assert nearest(pool, "Are you open today?")[0].id == "yes"


def test_no_guess_under_one_in_a_hundred_is_offered(pool):
    pool.add_chats(make_chats(150))
    messages = ("when do you open", "kernel modules segfault")
    guesses = [reply.probability for message in messages for reply in nearest(pool, message)]
    offered = [reply.probability for message in messages for reply in pool.reply(message)]
    assert min(guesses) < 0.01
    assert offered == [one for one in guesses if one >= 0.01]


def test_a_tenant_sees_only_its_own_wordings_counts_and_messages(pool):
    def chats(tenant, *pairs):
        return [
            {"id": f"{tenant}{n}", "messages": pair, "metadata": {"tenant": tenant}} for n, pair in enumerate(pairs)
        ]

    pool.add_chats(
        chats("a", ["where is my parcel", "It comes tomorrow."], ["my parcel is late", "So sorry."]), min_count=1
    )
    alone = nearest(pool, "where is my parcel", where={"tenant": "a"})
    pool.add_chats(
        chats("b", *[["where is my parcel", "So sorry."]] * 30, ["where is my parcel", "Ask Bolt."]), min_count=1
    )
    pool.feedback("where is my parcel", text="Ring the depot.", metadata={"tenant": "b"})
    beside = nearest(pool, "where is my parcel", where={"tenant": "a"})
    assert [(reply.text, reply.matched) for reply in beside] == [(reply.text, reply.matched) for reply in alone]
    assert [reply.probability for reply in beside] == pytest.approx([reply.probability for reply in alone])


def test_a_rewrite_of_a_shared_reply_reaches_only_the_tenant_of_its_chat(pool):
    pool.add([{"id": "lost", "text": "We will look.", "questions": [ASKED], "metadata": {"tenant": ["a", "b"]}}])
    pool.add_chats([["hi", "Hello."]], min_count=1)
    pool.feedback(ASKED, reply_id="lost", text="Have a voucher.", chat_id="open")

    def offered_to():
        return [tenant for tenant in "ab" if "Have a voucher." in texts(pool, where={"tenant": tenant})]

    assert offered_to() == [] and "Have a voucher." in texts(pool)
    pool.add_chats([{"id": "open", "messages": ["hi", "Hello."], "metadata": {"tenant": "a"}}], min_count=1)
    assert offered_to() == ["a"]
    assert nearest(pool, ASKED, where={"tenant": "b"})[0].probability > 0.9


def test_a_placeholder_that_a_rewrite_leaves_open_stays_one(pool):
    pool.add([{"id": "soon", "text": "It comes on {day}.", "blanks": ["day"]}])
    pool.add_chats([["I am Ana", "Hello Ana."]], min_count=1)
    pool.feedback(ASKED, reply_id="soon", text="{name}, it comes on {day}, in {curly} wrapping.")
    assert texts(pool) == []
    assert nearest(pool, ASKED, allow_blanks=True)[0].blanks == ("name", "day")


@pytest.mark.parametrize("questions", [[], ["where is my parcel"]])
def test_a_retagged_reply_never_reaches_its_old_tenant(pool, questions):
    pool.add([{"id": "it", "text": "Your parcel is near.", "questions": questions, "metadata": {"tenant": "a"}}])
    request = Request(alternate(["where is my parcel"]), where={"tenant": "a"})
    with backend_of(pool).viewing(request.where) as under_way:
        pool.update("it", metadata={"tenant": "b"})
        assert texts(pool, "where is my parcel", where={"tenant": "b"}) == ["Your parcel is near."]
        run_steps(under_way, request)
    assert texts(pool, "where is my parcel", where={"tenant": "a"}) == []


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("Thanks Ana, let me ch", "Thanks Ana, let me check that for you."),
        ("Oh dear.  Why", "Oh dear.  Why do you want to send them back?"),
        ("Sorry! Right, Let me s", "Sorry! Right, Let me see the receipt first."),
    ],
)
def test_an_opening_that_no_reply_has_is_continued_from_its_last_clause(shop, typed, completed):
    (reply,) = nearest(shop, ASKED, prefix=typed)
    assert reply.text == completed
    assert reply.text.lower().endswith(shop.get(reply.id).text.lower())


def test_continuations_fill_a_list_in_order_and_keep_to_its_options(shop):
    shop.add_chats([[ASKED, "Sorry, is it the size?"]], min_count=1)
    replies = nearest(shop, ASKED, prefix="Sorry,")
    assert len(replies) == 3 and "Sorry, is it the size?" in [reply.text for reply in replies]
    assert all(reply.text.startswith("Sorry, ") for reply in replies) and sum(r.probability for r in replies) <= 1
    for key in ("probability", "score"):
        assert replies == sorted(replies, key=lambda reply: -getattr(reply, key))
    ids = [reply.id for reply in replies]
    assert not {reply.id for reply in nearest(shop, ASKED, prefix="Sorry,", exclude_ids=ids)} & set(ids)
    assert texts(shop, prefix="Oh, let", min_probability=0.999) == texts(shop, prefix="Oh, let", where={"a": 1}) == []


def test_a_canned_reply_and_a_number_are_not_continued(shop):
    shop.add(["Gift vouchers are sold at the till."])
    assert texts(shop, prefix="Well, gift") == texts(shop, prefix="It costs 3.") == texts(shop, prefix="... let") == []
