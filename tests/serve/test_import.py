"""A file over HTTP: previewed, and stored only when that is confirmed."""

import json

import pytest
from fastapi.testclient import TestClient

from matcher.serve import create_app
from tests.chats import make_chats

FAQ = "id,question,answer,status\nhours,When?,At nine.,\nwrap,Wrap it?,Soon.,draft\npark,Parking?,,\n"


@pytest.fixture
def send(pool):
    client = TestClient(
        create_app(pool=pool, api_key="key", max_body_bytes=1000), headers={"Authorization": "Bearer key"}
    )
    return lambda content, name="faq.csv", **query: client.post(
        "/v1/import", params={"name": name, **query}, content=content
    )


def test_a_preview_says_what_would_happen_and_stores_and_logs_nothing(send, pool, caplog):
    preview = send(FAQ, skip_bad_rows=True).json()
    assert preview["file"]["columns"] == {"id": "id", "question": "question", "answer": "reply", "status": "metadata"}
    assert preview["file"]["skipped"] == {"not approved": 1, "bad": 1}
    assert preview["file"]["bad_rows"][0]["place"] == "line 4"
    assert [reply["text"] for reply in preview["added"]["results"]] == ["At nine."]
    assert not len(pool) and not pool.history() and "faq.csv" not in caplog.text
    assert send(FAQ, confirm=True).status_code == 422 and not len(pool)
    assert send(FAQ, confirm=True, skip_bad_rows=True).json()["stored"] and pool.get("hours").questions == ("When?",)


def test_an_edit_is_replaced_only_by_force_and_only_if_the_preview_showed_it(send, pool):
    content = "id,answer\nhours,At nine.\n"
    send(content, confirm=True)
    pool.update("hours", text="At ten.")
    preview = send(content).json()
    assert preview["changed"]["results"] == [
        {"id": "hours", "text": "At nine.", "before": {"text": "At ten."}, "after": {"text": "At nine."}}
    ]
    assert preview["conflicts"]["count"] == 1 and send(content, confirm=True).status_code == 409
    pool.update("hours", text="At noon.")
    assert send(content, confirm=True, force=True, revision=preview["revision"]).status_code == 412
    assert send(content, confirm=True, force=True).json()["stored"] and pool.get("hours").text == "At nine."


def test_a_row_without_an_id_changes_the_reply_that_has_its_question(send, pool):
    rows = "question,answer,shop\nWhen?,{},north\nWhere?,Here.,north\n"
    for text in ("At nine.", "At ten.", "At ten."):
        assert send(rows.format(text), confirm=True).json()["stored"]
        assert [entry.text for entry in pool] == [text, "Here."]
    others = send("question,answer,shop\nWhen?,At noon.,south\nWhere?,Left.,north\nWhere?,Right.,north\n").json()
    assert (others["added"]["count"], others["changed"]["count"], others["clashes"]["count"]) == (3, 0, 2)


def test_a_refusal_names_the_choice_that_settles_it(send):
    refusal = send("Frage,Antwort\nWann,Morgen\n").json()
    assert (refusal["choice"], list(refusal["file"]["columns"])) == ("columns", ["Frage", "Antwort"])
    assert refusal["message"].startswith("faq.csv, line 1") and "--" not in refusal["cause"]
    assert send("Frage,Antwort\nWann,Morgen\n", column="reply=Antwort").json()["added"]["count"] == 1


def test_chats_are_mined_and_a_file_has_its_own_limit(send, pool):
    content = json.dumps(make_chats(12))
    preview = send(content, "chats.json").json()
    assert 1000 < len(content) < 16_000 and preview["chats"] == 12 and not len(pool)
    send(content, "chats.json", confirm=True)
    assert len(pool) == preview["mined"]["count"] > 0
    assert send("a" * 16_001).status_code == 413
