"""What a server records, for how long and for whom, and what can be done with it."""

import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from scipy.cluster.hierarchy import fcluster, linkage

from matcher import Pool
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.store.recordings import all_recordings
from matcher.runtime.pool.traffic import gaps
from matcher.runtime.pool.traffic.clusters import average_linkage
from matcher.serve import create_app, recorder
from tests.chats import write_lines
from tests.servers import wait_until

HOURS = {"id": "hours", "text": "We open at nine.", "questions": ["When do you open?"], "metadata": {"shop": "a"}}
TRACK = {"id": "track", "text": "Follow the link.", "questions": ["Where is my parcel?"], "metadata": {"shop": "a"}}
WRAPPING = [
    "Do you offer gift wrapping?",
    "Can you gift wrap it?",
    "I would like gift wrapping",
    "Is gift wrap available?",
]
WRAP = {"id": "wrap", "text": "We wrap gifts.", "questions": WRAPPING, "metadata": {"shop": "a"}}
JOBS = ["Are you hiring for any jobs?", "Do you have any jobs open?"]


@pytest.fixture
def shop(location, starter):
    with Pool.open(location, starter) as opened:
        opened.add([HOURS, TRACK])
        yield opened


def serve(pool, **options):
    app = create_app(pool=pool, api_key="editing", reply_key="asking", **{"record": True} | options)
    return TestClient(app, headers={"Authorization": "Bearer editing"})


def ask(client, *conversations, chat=None, **options):
    """Returns the gaps, since asking for them stores what waits."""
    for messages in conversations:
        headers = {"X-Conversation-ID": chat} if chat else {}
        client.post("/v1/reply", json={"messages": messages} | options, headers=headers).raise_for_status()
    where = [f"{key}={value}" for key, value in options.get("where", {}).items()]
    return client.get("/v1/gaps", params={"where": where}).json()


def recorded(pool, **where):
    return list(all_recordings(backend_of(pool).store, where))[::-1]


def texts(pool, **where):
    return [turn.text for one in recorded(pool, **where) for turn in one.turns]


def is_in_the_files(location, text):
    return any(text.encode() in file.read_bytes() for file in Path(location).parent.glob("pool.db*"))


def test_nothing_is_recorded_by_default_or_where_nothing_was_decided(shop):
    ask(serve(shop, record=False), "Hello")
    for options in ({"min_probability": 0}, {"prefix": "We"}, {"where": {"shop": "unknown"}}):
        ask(serve(shop), "Hello", **options)
    assert not recorded(shop)


def test_a_recording_is_masked_has_the_decision_and_makes_no_revision(shop):
    client = serve(shop)
    client.post("/v1/reply", json={"messages": "When do you open?"})
    wait_until(lambda: recorded(shop))  # by the recorder's own thread
    ask(client, "Write to ana.silva@example.com about your job offers")
    answered, silent = recorded(shop)
    assert (answered.reply, answered.threshold, silent.reply, silent.revision) == ("hours", 0.5, None, 1)
    assert answered.probability > 0.9 and "{email}" in silent.turns[0].text and "silva" not in repr(silent)


def test_a_detail_stays_masked_however_often_its_conversation_asks(shop):
    said = [
        "Which number do you have for me?",
        "We have 415-555-0134 on file.",
        "Thanks",
        "Anything else?",
        "No",
        "Ok",
        "Bye",
    ]
    ask(serve(shop), *(said[:end] for end in (3, 5, 7, 7)))
    assert len(recorded(shop)) == 4 and not [text for text in texts(shop) if "0134" in text]


def test_size_and_age_are_bounded(shop, monkeypatch):
    client, now = serve(shop, record_max=2, record_days=1), time.time()
    ask(client, "apples", "pears", "plums")
    assert texts(shop) == ["pears", "plums"]
    monkeypatch.setattr(time, "time", lambda: now + 86_500)
    assert not texts(shop)
    ask(client, "figs")
    monkeypatch.undo()
    assert texts(shop) == ["figs"]


def test_a_full_queue_drops_and_counts(shop, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_WAITING", 0)
    client = serve(shop)
    assert ask(client, "apples")["recorded"] == 0
    assert 'matcher_recordings_total{result="dropped"} 1.0' in client.get("/metrics").text


def test_tenants_have_their_own_recordings_and_limits(shop, location, starter):
    shop.add([HOURS | {"id": "hours-b", "metadata": {"shop": "b"}}])
    client = serve(shop, record_max=3)
    ask(client, "of nobody")
    ask(client, "early", where={"shop": "a"})
    Pool.open(location, starter, tenant_key="shop").close()
    ask(client, "late", where={"shop": "a"}, chat="7")
    assert ask(client, "apples", "pears", "plums", "figs", where={"shop": "b"}, chat="7")["recorded"] == 3
    assert texts(shop, shop="a") == ["early", "late"] and client.get("/v1/gaps").status_code == 422
    assert shop.remove_chats(["7"], where={"shop": "b"}) == 1
    assert (texts(shop, shop="a"), texts(shop, shop="b")) == (["early", "late"], [])


def test_erasing_a_chat_erases_its_recordings_for_good(shop, location):
    client = serve(shop)
    ask(client, "other")
    client.post("/v1/reply", json={"messages": "my zebra is ill"}, headers={"X-Conversation-ID": "chat-7"})
    assert client.delete("/v1/chats/chat-7").json()["removed"] == 1
    ask(client, "my zebra is still ill", chat="chat-7")
    assert texts(shop) == ["other"] and not is_in_the_files(location, "zebra")


def test_a_completion_is_erased_by_its_id_or_its_user(shop, location, cli):
    client, body = serve(shop), {"messages": [{"role": "user", "content": "my zebra is ill"}]}
    ids = [
        client.post("/v1/chat/completions", json=body | more).json()["id"]
        for more in ({}, {"user": "ana@b.example"}, {})
    ]
    ask(client)
    assert not is_in_the_files(location, "ana@b.example")
    assert shop.remove_chats([ids[0], "ana@b.example"]) == 2
    assert [one.id for one in recorded(shop)] == ids[2:]
    assert "Erased 1 " in cli("pool", "remove", location, "--all-recorded").out
    assert not recorded(shop) and not is_in_the_files(location, "zebra")


def test_an_erased_reply_and_a_new_masking_rule_reach_the_recordings(shop, location, cli):
    client, said = serve(shop), ["When do you open?", HOURS["text"], "I am a zebra member"]
    ask(client, said)
    shop.remove(["hours"], erase=True)
    ask(client, said)
    cli("pool", "mask", location, "--mask", "club=zebra")
    assert texts(shop) == [said[0], "(removed)", "I am a {club} member"] * 2


@pytest.mark.parametrize("clustered", [2000, 5])
def test_gaps_come_largest_first_and_go_once_they_are_filled(shop, location, cli, monkeypatch, clustered):
    monkeypatch.setattr(gaps, "_CLUSTERED", clustered)
    client = serve(shop)
    found = ask(client, "When do you open?", "415-555-0134", *JOBS, *WRAPPING, WRAPPING[0].upper())
    assert (found["recorded"], found["unanswered"]) == (9, 8)
    assert [gap["count"] for gap in found["results"]] == [5, 2]
    assert {example["text"] for example in found["results"][1]["examples"]} == set(JOBS)
    assert found["results"][0]["nearest"]["id"] in ("hours", "track")
    as_json = json.loads(cli("pool", "gaps", location, "--json").out)
    assert [gap["examples"] for gap in as_json["results"]] == [gap["examples"] for gap in found["results"]]
    assert client.get("/v1/gaps", headers={"Authorization": "Bearer asking"}).status_code == 403
    shop.add([WRAP])
    printed = cli("pool", "gaps", location).out
    assert "1. Asked 2 times" in printed and "gift" not in printed.partition("Nearest")[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_clusters_are_scipys(seed):
    vectors = np.random.default_rng(seed).normal(size=(60, 4))
    vectors = np.concatenate([vectors, vectors[:9]]) / np.linalg.norm([*vectors, *vectors[:9]], axis=1, keepdims=True)
    ours = average_linkage(vectors @ vectors.T, 0.5)
    theirs = fcluster(linkage(vectors, "average", "cosine"), 0.5, "distance")
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all() and 1 < ours.max() < 30


def test_a_dry_run_lists_the_answers_that_would_change(shop, location, cli, tmp_path):
    ask(serve(shop), WRAPPING[0], WRAPPING[0], "When do you open?", "Where is my parcel?", JOBS[0])
    added = cli("pool", "add", location, write_lines(tmp_path / "add.jsonl", [WRAP]), "--dry-run").out
    assert "Of the last 5 recorded requests, 2 would" in added
    assert ["2", "(none)", "wrap", *WRAPPING[0].split()] in [line.split() for line in added.splitlines()]

    file = write_lines(tmp_path / "sync.jsonl", [HOURS | {"text": "We open at ten."}])
    changes = json.loads(cli("pool", "sync", location, file, "--dry-run", "--json").out)["replay"]["changes"]
    assert {(one["before"], one["after"]) for one in changes} == {("hours", "hours"), ("track", None)}
    assert "recorded" not in cli("pool", "sync", location, file, "--dry-run", "--replay", 0).out
    assert [entry.text for entry in shop] == [HOURS["text"], TRACK["text"]] and len(shop.history()) == 1


def test_a_sample_of_answers_must_be_labelled_before_it_counts(shop, location, cli, tmp_path):
    file = tmp_path / "sample.jsonl"
    assert "--record" in cli("pool", "sample", location, status=2).err
    ask(serve(shop), *["When do you open?", "Where is my parcel?", JOBS[0]] * 40)
    cli("pool", "sample", location, "--count", 60, "--out", file, "--seed", 0)
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    assert len({line["id"] for line in lines}) == 60 and {line["given"] for line in lines} == {"hours", "track"}
    assert "'?'" in cli("pool", "calibrate", location, file, "--max-wrong", 0.2, status=2).err
    cli("pool", "sample", location, "--out", file, status=2)

    write_lines(file, [lines[0] | {"reply": None}, *(line | {"reply": line["given"]} for line in lines[1:])])
    assert "--max-wrong" in cli("pool", "calibrate", location, file, status=2).err
    # Nothing below 0.5 was drawn, so nothing is known of a lower threshold.
    assert "now 0.5." in cli("pool", "calibrate", location, file, "--max-wrong", 0.2).out


def test_a_sample_follows_the_present_pool_and_each_requests_filter(shop, location, cli, tmp_path):
    def draw(name, *options):
        cli("pool", "sample", location, "--out", tmp_path / name, *options)
        lines = [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]
        labels = [line | {"reply": None if line["metadata"] else line["given"]} for line in lines]
        return write_lines(tmp_path / name, labels), Counter(line["given"] for line in lines)

    shop.add([HOURS | {"id": "hours-b", "text": "Shop B opens at ten.", "metadata": {"shop": "b"}}])
    ask(serve(shop), *["Where is my parcel?", WRAPPING[0]] * 30)
    (early, given), (lasting, _) = draw("early.jsonl"), draw("lasting.jsonl", "--all")
    assert given == {"track": 30}
    shop.add([WRAP])
    assert "draw anew" in cli("pool", "calibrate", location, early, "--max-wrong", 0.2, status=2).err
    assert "would not" in cli("pool", "calibrate", location, lasting, "--max-wrong", 0.2, status=2).err

    ask(serve(shop), *["When do you open?"] * 10, where={"shop": "b"})
    late, given = draw("late.jsonl")
    assert given == {"track": 30, "wrap": 30, "hours-b": 10}
    assert "answers 70, and 10 of them wrongly" in cli("pool", "calibrate", location, late, "--max-wrong", 0.4).out
    measured = json.loads(cli("evaluate", late, "--pool", location, "--json").out)
    assert measured["suggested"]["min_probability"] == measured["thresholds"][0]["min_probability"] == 0.5


def test_a_request_that_still_waits_is_erased_from_another_process(shop, monkeypatch):
    monkeypatch.setattr(recorder, "_WAIT_SECONDS", 60)
    client, body = serve(shop), {"messages": [{"role": "user", "content": "my zebra is ill"}], "user": "ana"}
    client.post("/v1/chat/completions", json=body, headers={"X-Conversation-ID": "7"})
    shop.remove_chats(["ana"])
    assert ask(client)["recorded"] == 0


def test_a_filter_keeps_only_values_that_replies_have(shop):
    client = serve(shop)
    client.post("/v1/reply", json={"messages": "Hello", "where": {"shop": ["a", "ana@b.example"]}})
    ask(client)
    assert [one.where for one in recorded(shop)] == [{"shop": ["a"]}]
