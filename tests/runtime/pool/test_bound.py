"""The bound on wrong answers: that it holds, that the pool obeys it, and that edits outdate it."""

import json
import re

import numpy as np
import pytest
from fastapi.testclient import TestClient
from scipy.stats import binom

from matcher import Pool
from matcher.evaluation import evaluate
from matcher.runtime.pool.risk import binomial_cdf, labels_needed, lowest_threshold
from matcher.serve import create_app
from tests.chats import write_lines
from tests.faqs import answer, nearest

SURE, LIKELY = "Where is my order?", "my parcel still has not arrived"


@pytest.mark.parametrize(
    ("most", "trials", "chance"), [(0, 46, 0.1), (7, 100, 0.1), (4900, 100_000, 0.05), (3, 3, 0.5)]
)
def test_the_binomial_tail_is_scipys(most, trials, chance):
    assert binomial_cdf(most, trials, chance) == pytest.approx(binom.cdf(most, trials, chance), rel=1e-6)


def test_no_threshold_passes_by_luck_more_often_than_promised():
    """Each threshold is just too often wrong, which is the hardest case for a search."""
    rng = np.random.default_rng(0)
    found = [lowest_threshold(rng.random(400) ** 0.2, rng.random(400) < 0.101, 0.1, 0) for _ in range(1000)]
    assert 0 < sum(threshold is not None for threshold in found) <= 50


def test_many_labels_come_near_the_best_threshold():
    rng = np.random.default_rng(0)
    probabilities = rng.random(20_000)
    is_wrong = rng.random(20_000) > probabilities  # so from 0.8, a tenth are wrong
    assert 0.8 <= lowest_threshold(probabilities, is_wrong, 0.1, 0) <= 0.84
    assert lowest_threshold(probabilities, is_wrong, 0.1, 0.9) == 0.9


def test_the_labels_that_it_asks_for_are_just_enough():
    def flawless(count):
        return np.full(count, 0.97), np.zeros(count, bool), 0.1, 0

    needed = labels_needed(*flawless(10))
    assert lowest_threshold(*flawless(needed)) and not lowest_threshold(*flawless(needed - 1))
    assert labels_needed(np.full(10, 0.97), np.arange(10) < 2, 0.1, 0) is None


@pytest.fixture
def labels(tmp_path):
    """They call the likely answer wrong."""
    return write_lines(
        tmp_path / "labels.jsonl", [{"messages": SURE, "reply": "track"}, {"messages": LIKELY, "reply": None}] * 60
    )


def test_every_way_of_asking_obeys_the_threshold(own_desk, location, labels, cli):
    before = nearest(own_desk, LIKELY)[0].probability
    assert 0.5 < before < 0.97
    printed = cli("pool", "calibrate", location, labels, "--max-wrong", 0.1).out
    assert before < float(re.search(r"now (0\.\d+)", printed)[1]) <= before + 0.01
    assert (answer(own_desk, SURE), answer(own_desk, LIKELY)) == ("track", None)
    assert answer(own_desk, LIKELY, min_probability=0.5) == "track"
    body = {"messages": [{"role": "user", "content": LIKELY}]}
    assert TestClient(create_app(pool=own_desk)).post("/v1/chat/completions", json=body).json()["matcher"]["id"] is None
    cli("pool", "calibrate", location, "--reset")
    assert answer(own_desk, LIKELY) == "track"


def test_an_edit_outdates_it_and_a_restore_or_an_export_does_not(
    own_desk, location, labels, cli, caplog, tmp_path, starter
):
    def bound():
        client = TestClient(create_app(pool=own_desk, api_key="k"), headers={"Authorization": "Bearer k"})
        return client.get("/v1/replies").json()["bound"]

    cli("pool", "calibrate", location, labels, "--max-wrong", 0.1)
    revision, stored = own_desk.history()[0]["revision"], bound()
    cli("pool", "export", location, "--out", tmp_path / "export.jsonl")
    assert not stored["is_outdated"]
    assert "outdated the bound of 10%" in cli("pool", "update", location, "track", "--question", "Any news?").err
    assert (
        bound() == stored | {"is_outdated": True} and "is outdated" in cli("evaluate", labels, "--pool", location).out
    )
    own_desk.restore(revision)
    assert bound() == stored
    own_desk.feedback([LIKELY], reply_id="track", accepted=False)
    assert bound()["is_outdated"]

    cli("pool", "add", tmp_path / "copy.db", tmp_path / "export.jsonl")
    assert vars(evaluate(labels, pool=tmp_path / "copy.db", progress=False).bound) == stored


def test_it_counts_what_a_plain_request_gets(own_desk, location, cli, tmp_path):
    own_desk.update("track", text="Look under {link}.", blanks=["link"])
    file = write_lines(tmp_path / "labels.jsonl", [{"messages": SURE, "reply": "track"}] * 60)
    assert "nothing was stored" in cli("pool", "calibrate", location, file, "--max-wrong", 0.1, status=2).err


def test_each_tenant_has_its_own_bound(location, starter, labels, cli, caplog):
    reply = {"id": "track", "text": "Follow the link.", "questions": [SURE]}
    with Pool.open(location, starter, tenant_key="shop") as pool:
        pool.add([reply | {"metadata": {"shop": shop}} for shop in "ab"])
        cli("pool", "calibrate", location, labels, "--max-wrong", 0.1, "--where", "shop=a")
        assert evaluate(labels, pool=pool, where={"shop": "b"}, progress=False).bound is None
    for shop in "ba":
        printed = cli("pool", "update", location, "track", "--text", "Wait.", "--where", f"shop={shop}").err
        assert ("outdated" in printed) == (shop == "a")


@pytest.mark.parametrize(
    ("lines", "share", "cause"),
    [
        ([{"messages": SURE, "reply": "track"}] * 10, 0.1, r"about \d+ more labels"),
        ([{"messages": SURE, "reply": "cancel"}] * 10, 0.1, "more like them would not"),
        ([{"messages": SURE, "reply": "track"}], 10, "between 0 and 1"),
        ([{"messages": [SURE, "Follow the link."]}], 0.1, "these are chats"),
    ],
)
def test_without_proof_nothing_is_stored(own_desk, location, cli, tmp_path, lines, share, cause):
    file = write_lines(tmp_path / "labels.jsonl", lines)
    assert re.search(cause, cli("pool", "calibrate", location, file, "--max-wrong", share, status=2).err)
    assert len(own_desk.history()) == 1


def test_a_saved_run_names_what_an_edit_broke(own_desk, location, cli, tmp_path):
    asked = {
        SURE: "track",
        "Can I get an invoice?": "invoice",
        "Who painted Guernica?": None,
        "Do you sell hats?": "hours",
    }
    file = write_lines(tmp_path / "labels.jsonl", [{"messages": text, "reply": id} for text, id in asked.items()])
    saved, run = tmp_path / "saved.json", ["evaluate", file, "--pool", location]
    cli(*run, "--save", saved)
    content = saved.read_text()
    assert "order" not in content and "0 no longer are" in cli(*run, "--compare", saved).out

    own_desk.remove(["invoice"])
    own_desk.update("hours", questions=["Who painted Guernica?", "Do you sell hats?"])
    comparison = json.loads(cli(*run, "--compare", saved, "--save", saved, "--json", status=1).out)["comparison"]
    assert [(one["message"], one["right"]) for one in comparison["broken"]] == list(asked.items())[1:3]
    assert comparison["mended"] == 1 and saved.read_text() == content
    assert "Guernica" in cli(*run, "--compare", saved, status=1).out.partition("no longer are")[2]

    write_lines(file, [{"messages": "Hello", "reply": "greeting"}])
    assert "other data" in cli(*run, "--compare", saved, status=2).err
