"""Tenants do not meet: with a tenant key, and under a plain filter."""

import json

import pytest

from matcher import InputError, Pool
from matcher.runtime.pool.store import verdicts
from tests.chats import write_lines
from tests.faqs import answer, nearest
from tests.pools import exported, restore, stored_text

NORTH, SOUTH = {"shop": "north"}, {"shop": "south"}
ASKED = "When do you open?"
HOURS = {"id": "hours", "text": "We open at nine.", "questions": [ASKED], "metadata": {"shop": ["north", "south"]}}
TWO_SHOPS = (
    "Shop,id,reply,question\n"
    "north,hours,At nine.,When do you open?\nnorth,park,Behind the mill.,Where can I park?\n"
    "south,hours,At ten.,When do you open?\nsouth,dogs,On a lead.,Are dogs allowed?\n"
)


@pytest.fixture
def shops(location, starter):
    with Pool.open(location, starter, tenant_key="shop") as pool:
        yield pool


@pytest.fixture
def plain(location, starter):
    with Pool.open(location, starter) as pool:
        yield pool


@pytest.fixture
def save(tmp_path):
    def write(content, name="replies.csv"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


def chat(id, where, *messages):
    return {"id": id, "metadata": where, "messages": list(messages)}


def texts(pool, where, asked=ASKED):
    return {reply.text for reply in nearest(pool, asked, where=where, top_k=20)}


@pytest.mark.parametrize("where", [None, {}, {"shpo": "north"}, {"shop": ""}, {"shop": ["north", "south"]}])
def test_every_call_must_name_its_tenant_also_after_reopening(shops, location, starter, where):
    shops.add([HOURS])
    before = exported(location)
    with Pool.open(location, starter) as pool:
        for call in (
            lambda: pool.reply(ASKED, where=where),
            lambda: pool.get("hours", where=where),
            lambda: pool.update("hours", text="Never.", where=where),
            lambda: pool.remove(["hours"], where=where),
            lambda: pool.remove_chats(["1"], where=where),
            lambda: pool.restore(1, where=where),
            lambda: pool.feedback(ASKED, reply_id="hours", accepted=False, metadata=where),
            lambda: pool.add_chats([chat("1", where, "hi", "Hello")], min_count=1),
            lambda: pool.add([HOURS | {"id": "more"}, {"text": "Hello", "metadata": {"team": "a"}}]),
        ):
            with pytest.raises(InputError, match=r"shop|tenant"):
                call()
    assert exported(location) == before


def test_a_pool_keeps_its_key(shops, location, starter):
    with pytest.raises(InputError, match="by 'shop', and cannot change to 'team'"):
        Pool.open(location, starter, tenant_key="team")


def test_a_number_and_its_text_are_one_tenant(shops):
    shops.add([HOURS | {"metadata": {"shop": 7}}])
    shops.add_chats([chat("1", {"shop": "7"}, "Is it sent?", "It has left.")], min_count=1)
    assert texts(shops, {"shop": "7"}) == texts(shops, {"shop": 7}) == {HOURS["text"], "It has left."}


def test_ids_feedback_and_erasure_are_each_tenants_own(shops, location):
    for where in (NORTH, SOUTH):
        shops.add([{"text": "We open at nine.", "questions": [ASKED], "metadata": where}])
        shops.add_chats([chat("1001", where, "Is it sent?", f"It has left the {where['shop']}ern depot.")], min_count=1)
        (id,) = {entry.id for entry in shops if entry.questions}
        shops.feedback(ASKED, reply_id=id, accepted=where == NORTH, chat_id="1001", metadata=where)
    north = exported(location, NORTH)
    assert len(shops) == 4 and "south" not in str(north)
    assert shops.remove_chats(["1001"], where=SOUTH) == shops.remove([id], where=SOUTH) == 1
    assert exported(location, NORTH) == north and "southern" not in stored_text(location)
    shops.add_chats([chat("1001", NORTH, "And now?", "It is at your door.")], min_count=1)
    assert texts(shops, NORTH) == {"We open at nine.", "It has left the northern depot.", "It is at your door."}
    assert texts(shops, SOUTH) == set()


def test_each_tenant_edits_its_own_copy_of_a_shared_reply(shops):
    shops.add([HOURS])
    shops.update("hours", text="We open at ten.", where=SOUTH)
    assert (texts(shops, NORTH), texts(shops, SOUTH)) == ({"We open at nine."}, {"We open at ten."})
    with pytest.raises(InputError, match="belongs to the shop 'south'"):
        shops.update("hours", metadata=NORTH, where=SOUTH)


@pytest.mark.parametrize("kind", ["shops", "plain"])
def test_one_tenants_feedback_pushes_out_none_of_anothers(kind, request, location, monkeypatch):
    pool = request.getfixturevalue(kind)
    monkeypatch.setattr(verdicts, "MOST_FOR_A_REPLY", 3)
    monkeypatch.setattr(verdicts, "MOST_IN_ALL", 5)
    pool.add([HOURS, HOURS | {"id": "other", "text": "Ask us."}])
    norths = pool.feedback("Are you open?", reply_id="hours", accepted=False, metadata=NORTH)
    for number in range(12):
        pool.feedback(f"Question {number}", reply_id=("hours", "other")[number % 2], accepted=False, metadata=SOUTH)
    kept = [record["feedback"] for record in exported(location) if "verdict" in record]
    assert norths in kept and len(kept) == (6 if kind == "shops" else 5)
    assert "question 0" not in json.dumps(pool.history(limit=100)).lower()


def test_untagged_chats_and_feedback_have_no_bearing_on_a_filtered_request(plain):
    plain.add([HOURS])
    plain.add_chats([chat("1", SOUTH, "Is my parcel sent?", "It has left.")], min_count=1)
    asked = ASKED, "Is my zebra sent?", "zebra"
    before = [nearest(plain, message, where=SOUTH) for message in asked]
    plain.add_chats([["my zebra is ill", HOURS["text"], "Is my zebra sent?", "It has left."]], min_count=1)
    plain.feedback(ASKED, reply_id="hours", accepted=False)
    plain.feedback("Is my zebra sent?", reply_id="hours", text="Zebras go by ship.")
    assert [nearest(plain, message, where=SOUTH) for message in asked] == before
    assert "Zebras go by ship." in texts(plain, None, "Is my zebra sent?")


def test_a_key_that_nothing_holds_is_an_error_and_a_new_value_is_not(plain):
    plain.add(["Hello."])
    assert plain.reply(ASKED, where={"shpo": "north"}) == []
    plain.add([HOURS])
    assert plain.reply(ASKED, where={"shop": "east"}) == []
    for key in ("shpo", "Shop"):
        with pytest.raises(InputError, match=f"'{key}', which nothing in this pool holds; it has 'shop'"):
            plain.reply(ASKED, where={key: "north"})


def test_without_a_key_a_replacement_with_other_metadata_is_refused(plain, location):
    plain.add([{"text": "We open at nine.", "metadata": NORTH}])
    plain.add_chats([chat("1001", NORTH, "hi", "Hello")], min_count=1)
    before = exported(location)
    for call in (
        lambda: plain.add([{"text": "We open at nine.", "metadata": SOUTH}]),
        lambda: plain.add_chats([chat("1001", SOUTH, "hi", "Hello")], min_count=1),
        lambda: plain.add_chats([chat("1001", {}, "hey", "Howdy")], min_count=1),
        lambda: plain.add_chats([chat("2", NORTH, "hi", "Hello"), chat("2", SOUTH, "hey", "Howdy")], min_count=1),
    ):
        with pytest.raises(InputError, match=r"(?s)--force.*has the metadata \{'shop': 'north'\}"):
            call()
    assert exported(location) == before
    assert plain.remove_chats(["1001"], where=SOUTH) == 0


@pytest.mark.parametrize("together", [False, True])
def test_a_ticket_in_two_days_exports_keeps_both_parts_and_is_one_chat(pool, together):
    monday, tuesday = (
        chat("7", {}, "It is late", "So sorry.", "When?", "Soon."),
        chat("7", {}, "It came broken", "So sorry."),
    )
    grown = chat("7", {}, *monday["messages"], "Thanks", "Bye.")
    for chats in [[monday, tuesday, grown]] if together else [[monday], [tuesday], [grown], [monday], [tuesday]]:
        pool.add_chats(chats, min_count=1)
    assert {entry.text for entry in pool} == {"So sorry.", "Soon.", "Bye."}
    assert [nearest(pool, word, strategy="keywords")[0].text for word in ("late", "broken")] == ["So sorry."] * 2
    pool.add_chats([tuesday, monday], min_count=2)
    assert {entry.text for entry in pool} == {"Bye."}


def test_a_part_that_comes_again_masked_replaces_its_unmasked_self(pool, location):
    tuesday = chat("7", {}, "I am at quimby@example.com", "I wrote to quimby@example.com.")
    pool.add_chats([chat("7", {}, "It is late", "So sorry."), tuesday], min_count=1, keep_details=True)
    pool.add_chats([tuesday], min_count=1)
    assert {entry.text for entry in pool} == {"So sorry.", "I wrote to {email}."} and "quimby" not in stored_text(
        location
    )


def test_files_name_tenants_by_a_column_or_by_where(location, starter, cli, save):
    cli("pool", "add", location, save(TWO_SHOPS), "--tenant-key", "shop")
    log = (
        "chat,SHOP,role,text\n1,north,user,Hi\n1,south,user,Hey\n1,north,agent,Good day.\n1,south,agent,Hello there.\n"
    )
    cli("pool", "add", location, save(log, "log.csv"), "--min-count", 1)
    east = save("id,reply\nhours,At noon.\n", "east.csv")
    assert "add --where shop=NAME" in cli("pool", "add", location, east, status=2).err
    cli("pool", "add", location, east, "--where", "shop=east")
    with Pool.open(location, starter) as pool:
        assert texts(pool, NORTH) == {"At nine.", "Behind the mill.", "Good day."}
        assert texts(pool, SOUTH) == {"At ten.", "On a lead.", "Hello there."}
        assert texts(pool, {"shop": "east"}) == {"At noon."}


@pytest.mark.parametrize("key", [("--tenant-key", "shop"), ()], ids=["key", "filter"])
def test_a_sync_of_one_tenants_file_spares_the_others(location, starter, cli, save, key):
    rows = "id,shop,reply,question\nshared,north,Hello.,Hi\nshared,south,Hello.,Hi\ns,south,At ten.,When do you open?\n"
    cli("pool", "add", location, save(rows + "n,north,At nine.,When do you open?\n"), *key)
    norths = save("id,shop,reply,question\nn,north,At eight.,When do you open?\n", "north.csv")
    assert "--where keeps a sync to one tenant" in cli("pool", "sync", location, norths, status=2).err
    cli("pool", "sync", location, norths, "--where", "shop=north")
    with Pool.open(location, starter) as pool:
        assert (texts(pool, NORTH), texts(pool, SOUTH)) == ({"At eight."}, {"Hello.", "At ten."})


@pytest.mark.parametrize("kind", ["shops", "plain"])
@pytest.mark.parametrize("format", ["jsonl", "csv", "feedback"])
def test_a_tenants_export_names_no_other_and_goes_back_in(kind, format, request, location, cli, tmp_path):
    pool = request.getfixturevalue(kind)
    pool.add([HOURS])
    for where in (NORTH, SOUTH):
        shop = where["shop"]
        pool.add_chats(
            [chat(shop, where, f"open {shop}?", HOURS["text"], f"{shop} again", "Anything else?")], min_count=1
        )
        pool.feedback(f"{shop} asks", reply_id="hours", accepted=True, metadata=where)
    file, before = tmp_path / "north.txt", exported(location)
    cli("pool", "export", location, "--where", "shop=north", "--format", format, "--out", file)
    assert "north" in file.read_text() and "south" not in file.read_text()
    for command in ("add", "sync") if format != "feedback" else ():
        cli("pool", command, location, file, "--where", "shop=north")
        assert exported(location, SOUTH) and exported(location) == before


def test_an_export_moves_with_its_tenants(shops, location, cli, tmp_path):
    shops.add([HOURS])
    shops.add_chats([chat("1", where, "hi", f"Hello {where['shop']}s") for where in (NORTH, SOUTH)], min_count=1)
    shops.remove_chats(["1"], where=SOUTH)
    cli("pool", "add", tmp_path / "copy.db", write_lines(tmp_path / "all.jsonl", exported(location)))
    assert exported(tmp_path / "copy.db") == exported(location)


def test_an_export_of_mixed_histories_is_given_to_no_tenant(shops, location, cli, tmp_path):
    file = write_lines(tmp_path / "old.jsonl", restore(2, tmp_path / "unused.db"))
    for options in ((), ("--where", "shop=north")):
        assert "several tenants together" in cli("pool", "add", location, file, *options, status=2).err


def test_a_key_is_given_to_a_pool_that_is_in_use(plain, location, starter):
    plain.add([HOURS, {"id": "loose", "text": "Hello."}])
    plain.add_chats(
        [chat(where["shop"], where, f"sent {where['shop']}?", "It has left.") for where in (NORTH, SOUTH)], min_count=1
    )
    plain.feedback("Are you open?", reply_id="hours", accepted=False, metadata=SOUTH)
    before = exported(location)
    with pytest.raises(InputError, match="no tenant's: the reply 'loose'"):
        Pool.open(location, starter, tenant_key="shop")
    assert exported(location) == before
    plain.remove(["loose"])

    def answers():
        asked = [(message, where) for message in ("Are you open?", "Is it sent?") for where in (NORTH, SOUTH)]
        found = [reply for message, where in asked for reply in nearest(plain, message, where=where)]
        return [(reply.id, reply.matched, pytest.approx(reply.probability, abs=1e-3)) for reply in found]

    before = answers()
    Pool.open(location, starter, tenant_key="shop").close()
    assert answers() == before and len(plain) == 4
    with pytest.raises(InputError, match="by 'shop'"):
        plain.reply(ASKED)


@pytest.mark.parametrize("key", [("--tenant-key", "shop"), ()], ids=["key", "filter"])
def test_calibration_and_evaluation_keep_to_one_tenant(location, starter, cli, save, key):
    cli("pool", "add", location, write_lines(save("", "hours.jsonl"), [HOURS]), *key)
    rows = [f"south,What time do you open{'?' * n},{'' if n % 3 else 'hours'}\n" for n in range(75)]
    labels = save("shop,question,reply_id\nnorth,Is it open?,only-north\n" + "".join(rows), "labels.csv")
    assert json.loads(cli("evaluate", labels, "--pool", location, "--where", "shop=south", "--json").out)["turns"] == 75
    with Pool.open(location, starter) as pool:
        asked = "What time do you open?"
        before = nearest(pool, asked, where=NORTH)
        cli("pool", "calibrate", location, labels, "--where", "shop=south", "--force")
        assert nearest(pool, asked, where=NORTH) == before and answer(pool, asked, where=NORTH) == "hours"
        assert answer(pool, asked, where=SOUTH) is None
        cli("pool", "calibrate", location, "--reset", "--where", "shop=south")
        assert answer(pool, asked, where=SOUTH) == "hours"


def test_a_sync_for_one_tenant_takes_over_no_reply_of_another(plain, location, cli, save):
    cli("pool", "add", location, save("id,reply\nrefund,In a week.\n"), "--where", "shop=north")
    souths = save("id,reply\nrefund,Never.\n")
    assert "may be another tenant's" in cli("pool", "sync", location, souths, "--where", "shop=south", status=2).err


def test_under_a_plain_filter_a_reply_that_others_have_too_is_not_changed(plain):
    plain.add([HOURS])
    plain.add_chats(
        [chat(where["shop"], where, "Is it sent?", "It has left.") for where in (NORTH, SOUTH)], min_count=1
    )
    before = list(plain)
    for id in [entry.id for entry in plain]:
        with pytest.raises(InputError, match="others than"):
            plain.update(id, text="Never.", where=SOUTH)
        with pytest.raises(InputError, match="others than"):
            plain.remove([id], where=SOUTH)
    assert list(plain) == before


def test_a_ticket_that_has_grown_may_have_new_metadata(plain, location):
    plain.add_chats([chat("7", {"status": "open"}, "It is late", "So sorry.")], min_count=1)
    plain.add_chats([chat("7", {"status": "solved"}, "It is late", "So sorry.", "It came", "Good.")], min_count=1)
    assert [record["metadata"] for record in exported(location) if "digest" in record] == [{"status": "solved"}]


def test_a_ticket_may_come_in_very_many_parts(pool):
    pool.add_chats([chat("7", {}, f"Day {number}", "Still waiting.") for number in range(250)], min_count=1)
    assert [entry.count for entry in pool] == [250]


def test_odd_tenant_values_reach_no_other_tenant(shops):
    shops.add([HOURS | {"metadata": {"shop": [-5, 7, "north"]}}])
    shops.feedback(ASKED, reply_id="hours", accepted=False, metadata={"shop": ["north", 7.0]})
    assert [answer(shops, ASKED, where={"shop": name}) for name in ("-5", 7)] == ["hours"] * 2
    assert nearest(shops, ASKED, where={"shop": 7}) != nearest(shops, ASKED, where=NORTH)


def test_edits_and_untagged_replies_outlast_the_giving_of_a_key(plain, location, starter):
    plain.add([HOURS, {"id": "loose", "text": "Hello."}])
    plain.add_chats([chat("1", NORTH, "hi", "Hello.")], min_count=1)
    plain.update("hours", text="We open at ten.")
    Pool.open(location, starter, tenant_key="shop").close()
    plain.remove_chats(["1"], where=NORTH)
    assert texts(plain, NORTH, "hi") == {"We open at ten.", "Hello."}
    with pytest.raises(InputError, match=r"'We open at ten\.' would be replaced"):
        plain.add([HOURS])
