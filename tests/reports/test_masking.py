"""Pages and saved runs show no customer's details."""

import re

import pytest

from matcher import Pool
from matcher.evaluation import evaluate
from matcher.reports.masking import mask_excerpts
from matcher.runtime.text.chats import read_chat

NAMES = ["Okonkwo", "Lindqvist", "Marchetti", "Przybylski", "Vasquez", "Nakamura", "Fitzgerald", "Abernathy"]
DETAILS = re.compile("|".join([*NAMES, "Larkspur"]), re.IGNORECASE)


def chat_of(number, name):
    """Only its opening, which is too far back to be shown, says that the word in its last turns is a name."""
    filler = [text for step in range(6) for text in (f"and step {step}?", f"Step {step} of case {number} is done.")]
    ending = [f"put {name} on the label", f"The label says {name} and goes to {number + 11} Larkspur Road."]
    return [f"Hello, my name is Ada {name}.", "How can I help?", *filler, *ending]


CHATS = [chat_of(number, name) for number, name in enumerate(NAMES)]
GROUPS = [
    {"messages": chat[:-1], "candidates": [chat[-1], CHATS[number - 1][-1], chat[-2]], "labels": [1, 0, 0]}
    for number, chat in enumerate(CHATS)
]


@pytest.mark.parametrize("data", [[{"messages": chat} for chat in CHATS], GROUPS], ids=["chats", "groups"])
def test_a_models_page_is_masked_and_its_figures_are_not(data, matcher, tmp_path):
    result = evaluate(data, model=matcher, report=tmp_path / "page.html", save=tmp_path / "saved.json")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "The label says {name} and goes to {address}" in page and not DETAILS.search(page)
    assert result == evaluate(data, model=matcher)
    assert not re.search(f"label|step|{DETAILS.pattern}", (tmp_path / "saved.json").read_text())


def test_exports_of_one_chat_do_not_make_its_details_the_teams():
    chat = read_chat(["Where is it?", "It went to 11 Larkspur Road.", "ok", "Anything else?", "no", "Bye"]).turns
    assert mask_excerpts([chat[1:2]], [chat[:2], chat[:4], chat]) == [["It went to {address}."]]


def test_a_pools_page_masks_its_examples_and_mined_replies(matcher, tmp_path):
    with Pool.open(tmp_path / "pool.db", matcher) as pool:
        pool.add([{"id": "hours", "text": "We open at nine."}])
        mined = ["put Okonkwo on the label", "Thanks, Mr Okonkwo. The label is for 11 Larkspur Road."]
        pool.add_chats([{"id": "old", "messages": mined}], min_count=1, keep_details=True)
        evaluate([{"messages": [*CHATS[0][:2], mined[0]], "reply": "hours"}], pool=pool, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "put {name} on the label" in page and "is for {address}" in page and not DETAILS.search(page)
