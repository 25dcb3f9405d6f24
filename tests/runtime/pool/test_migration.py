"""The release wrote `pool-format-1` with its own starter. No fixture is ever written again."""

import json
import multiprocessing
import os
import random
import signal
import sys
from collections import Counter
from contextlib import closing, contextmanager
from itertools import count

import pytest

from matcher import Matcher, Pool, PoolError
from matcher.runtime.folder import STARTER, read_manifest
from matcher.runtime.pool import calibration
from matcher.runtime.pool.bound import Bound, bound_of
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.store import open_store
from matcher.runtime.pool.store.database import settings
from matcher.runtime.pool.store.recordings import all_recordings
from matcher.runtime.pool.store.sqlite import SqliteStore
from matcher.runtime.text.terms import terms
from tests.chats import make_chats
from tests.pools import FIXTURES, exported, restore, stored_text


def version(location):
    with closing(open_store(location, create=False)) as store, store.transaction() as db:
        return settings(db)["format_version"]


def of_format_1(records):
    return [record for record in records if "chat" not in record]


def test_a_pool_of_the_released_starter_opens_whole_and_replies(location, starter, caplog):
    records = restore(1, location)
    assert (exported(location), version(location)) == (records, 1)
    with Pool.open(location, starter, create=False) as pool:
        assert pool.reply("I want a refund", where={"team": "billing"})[0].id == "refund"
        asked = "How do I address people in a template?"
        assert pool.reply(asked, allow_blanks=True)[0].text == "Write {name} in the template." and not pool.reply(asked)
    assert (of_format_1(exported(location)), version(location)) == (records, 3)
    assert "matcher pool mask" in caplog.text and "given only with values" in caplog.text


def test_a_pool_of_an_earlier_starter_is_indexed_anew_and_says_that_its_calibration_is_outdated(
    location, matcher, starter, caplog
):
    with Pool.open(location, matcher) as pool:
        pool.add_chats(make_chats(60))
        pool.add([{"id": "hours", "text": "From nine.", "questions": ["When do you open?"]}])
        calibration.store(backend_of(pool), read_manifest(STARTER).pool_calibration, {})
        with backend_of(pool).store.transaction(write=True) as db:
            db.run("UPDATE models SET path = ''")  # as a pool records the package's own model
    records = exported(location)
    with Pool.open(location, starter, create=False) as pool:
        assert pool.reply("When do you open?")[0].id == "hours"
    assert exported(location) == records
    assert "calibrated for other weights" in caplog.text


def test_another_model_is_told_to_reindex_and_changes_nothing(location, matcher, model, cli):
    restore(1, location)
    with pytest.raises(PoolError, match=r"not indexed.*matcher pool reindex"):
        Pool.open(location, matcher)
    assert version(location) == 1
    cli("pool", "reindex", location, "--model", model)
    with Pool.open(location, matcher) as pool:
        assert pool.reply("When do you open?")[0].id == "hours"


def test_a_pool_of_format_2_opens_whole(location):
    records = restore(2, location)
    with Pool.open(location, Matcher.load(FIXTURES / "format-1" / "hybrid", device="cpu"), create=False) as pool:
        assert exported(location) == records
        (reply,) = pool.reply("My parcel is late", where={"shop": "south"}, prefix="Thanks", values={"name": "Li"})
        assert (reply.text, reply.matched) == (
            "Thanks Li, the courier comes tomorrow.",
            "My name is {name}, where is my parcel?",
        )
        assert pool.remove_chats(["ana"]) == 1
    assert "are you open yet" not in stored_text(location)


def test_a_pool_of_format_3_opens_whole(location):
    records, north, south = restore(3, location), {"shop": "north"}, {"shop": "south"}
    model = Matcher.load(FIXTURES / "format-3" / "hybrid", device="cpu")
    with Pool.open(location, model, create=False) as pool:
        assert exported(location) == records
        history = {shop: pool.history(where={"shop": shop}, limit=100) for shop in ("north", "south")}
        assert json.loads(json.dumps(history)) == json.loads((FIXTURES / "pool-format-3" / "history.json").read_bytes())
        answers = [pool.reply("When do you open?", where=where)[0].text for where in (north, south)]
        assert answers == ["We open at eight.", "We open at ten."]
        (recording,) = all_recordings(backend_of(pool).store, north)
        assert recording.turns[0].text == "Do you sell tents?"
        with backend_of(pool).reading(north) as lookup:
            assert bound_of(lookup, model.fingerprint) == Bound(0.6, 0.1, is_outdated=False)
        pool.add_chats([{"id": "li", "metadata": north, "messages": ["Hello?", "It was erased."]}], min_count=1)
        assert exported(location) == records
        pool.restore(2, where=north, force=True)
        assert pool.get("sale", where=north) and pool.get("hours", where=north).text == "We open at nine."


@pytest.mark.parametrize("format", [1, 2, 3])
def test_a_stored_export_is_read_whole(format, location, model, cli, tmp_path):
    records = restore(format, tmp_path / "unused.db")
    model = FIXTURES / "format-3" / "hybrid" if format == 3 else model  # that of its calibration
    cli("pool", "add", location, FIXTURES / f"pool-format-{format}" / "export.jsonl", "--model", model)
    assert exported(location) == records


@pytest.mark.parametrize("format", [1, 2])
def test_a_kill_at_any_point_leaves_the_old_pool_or_the_new(format, location, starter, request, tmp_path):
    model = starter if format == 1 else Matcher.load(FIXTURES / "format-1" / "hybrid", device="cpu")

    def open_in_a_child(where, last_call):
        """Returns how many calls, into Python or C, it made before it ended or was killed."""
        calls, made = count(), multiprocessing.RawValue("q")

        def watch(frame, event, argument):
            made.value = next(calls)
            if made.value == last_call:
                os.kill(os.getpid(), signal.SIGKILL)

        def run():
            sys.setprofile(watch)
            Pool.open(where, model)

        child = multiprocessing.get_context("fork").Process(target=run)
        child.start()
        child.join()
        assert child.exitcode in (0, -signal.SIGKILL)
        return made.value

    records = restore(format, location)
    calls = open_in_a_child(location, None)
    versions = set()
    for point in (*random.Random(0).sample(range(calls), 7), 2 * calls):
        if version(location) == 3:
            is_file = not isinstance(location, str)
            location = tmp_path / f"{point}.db" if is_file else request.getfixturevalue("postgres").new_database()
            restore(format, location)
        open_in_a_child(location, point)
        versions.add(version(location))
        assert (of_format_1 if format == 1 else list)(exported(location)) == records
    assert versions == {format, 3}
    with Pool.open(location, model) as pool:
        assert pool.reply("I want a refund")[0].id == "refund"


@pytest.mark.parametrize("format", [1, 2])
def test_an_old_pool_that_cannot_be_written_is_exported_and_names_the_remedy(format, location, monkeypatch, cli):
    records, model = restore(format, location), [] if format == 1 else [FIXTURES / "format-1" / "hybrid"]
    matcher, read_only = Matcher.load(*model, device="cpu"), location
    if isinstance(location, str):
        read_only = f"{location}?options=-cdefault_transaction_read_only%3Don"

    @contextmanager
    def reading_only():
        with monkeypatch.context() as patch:
            connect = SqliteStore._connect  # root may write to any file
            patch.setattr(SqliteStore, "_connect", lambda store, mode: connect(store, "ro"))
            yield

    with reading_only():
        assert exported(read_only) == records
        with pytest.raises(PoolError, match=r"matcher pool reindex.*read-?only"):
            Pool.open(read_only, matcher, create=False)
    cli("pool", "reindex", location, *(f"--model={path}" for path in model))
    with reading_only(), Pool.open(read_only, matcher, create=False) as pool:
        assert pool.reply("I want a refund")[0].id == "refund"


def test_migrating_gives_every_text_the_terms_of_this_release(location):
    restore(2, location)
    with (
        Pool.open(location, Matcher.load(FIXTURES / "format-1" / "hybrid", device="cpu")) as pool,
        backend_of(pool).store.transaction() as db,
    ):
        documents = db.run("SELECT text, terms FROM documents WHERE kind IN ?", ["own", "question", "answered"])
        assert all(stored.split() == terms(text) for text, stored in documents)
        counted = Counter(term for (stored,) in db.run("SELECT terms FROM documents") for term in set(stored.split()))
        assert dict(db.run("SELECT term, documents FROM terms")) == counted


def test_mask_cleans_an_old_pool(location, starter, cli):
    records = restore(1, location)
    assert "Thanks {name}, the courier" in cli("pool", "mask", location, "--dry-run").out
    assert (exported(location), version(location)) == (records, 1)
    with Pool.open(location, starter) as pool:
        (thanks,) = [entry.id for entry in pool if "Ana," in entry.text]
        pool.feedback("Is it coming?", reply_id=thanks, accepted=True)
        assert "Masked 3 replies and 3 messages." in cli("pool", "mask", location, "--keep", "020 7946 0000").out
        assert {entry.text: (entry.count, entry.blanks) for entry in pool} == {
            "Your refund is on its way.": (0, ()),
            "We open at nine.": (1, ()),
            "Write {name} in the template.": (0, ()),
            "Call us on 020 7946 0000.": (1, ()),
            "Thanks {name}, the courier comes tomorrow.": (2, ("name",)),
            "I will write to {email}.": (1, ("email",)),
        }
        stored = stored_text(location)
        assert not [word for word in ("quimby", "velting", "example.com", thanks) if word in stored]
        assert "is it coming" in stored
        assert "Masked 0 replies and 0 messages." in cli("pool", "mask", location).out
        pool.remove_chats(["ana", "omar"])
        assert len(pool) == 3
