"""What a pool does with masking: the team's rules, dry runs, and masking what it has stored."""

import pytest

from matcher import InputError, Pool
from tests.chats import write_lines
from tests.pools import exported, restore, stored_text

MEMBER = {"member": r"blue \w+"}


def chat(id, reply, **metadata):
    return {"id": id, "messages": ["Which is mine?", reply], "metadata": metadata}


def texts(pool):
    return {entry.text for entry in pool}


def test_the_pool_remembers_the_teams_rules_for_chats_feedback_and_exports(location, matcher, tmp_path, cli, model):
    with Pool.open(location, matcher) as pool:
        pool.add_chats([], keep=["Oliver Brandt"], mask=MEMBER)
    with Pool.open(location, matcher) as pool:
        pool.add_chats([chat(1, "Send blue seven to Oliver Brandt.")], min_count=1, mask={"room": "room two"})
        pool.feedback("Is blue eleven in room two?", text="Yes, blue eleven is there.")
        assert {entry.text: entry.blanks for entry in pool} == {
            "Send {member} to Oliver Brandt.": ("member",),
            "Yes, {member} is there.": ("member",),
        }
    assert "eleven" not in stored_text(location)
    cli("pool", "add", tmp_path / "copy.db", write_lines(tmp_path / "all.jsonl", exported(location)), "--model", model)
    rules = {"masking": {"keep": ["Oliver Brandt"], "mask": MEMBER | {"room": "room two"}}}
    assert rules in exported(tmp_path / "copy.db")


def test_one_tenants_rules_do_not_hold_for_another(location, matcher):
    with Pool.open(location, matcher, tenant_key="shop") as pool:
        reply = "I sent it to Oliver Brandt."
        pool.add_chats([chat(1, reply, shop="north")], min_count=1, keep=["Oliver Brandt"])
        pool.add_chats([chat(1, reply, shop="south")], min_count=1)
        assert [entry.text for entry in pool] == [reply, "I sent it to {name}."]
        with pytest.raises(InputError, match="shop"):
            pool.add_chats([], keep=["Ana"])


def test_rules_from_before_the_tenant_key_hold_for_every_tenant(location, matcher):
    with Pool.open(location, matcher) as pool:
        pool.add_chats([chat(1, "It is blue seven.", shop="north")], min_count=1, mask=MEMBER)
    with Pool.open(location, matcher, tenant_key="shop") as pool:
        pool.add_chats([chat(2, "That is blue nine.", shop=shop) for shop in ("north", "south")], min_count=1)
        assert texts(pool) == {"It is {member}.", "That is {member}."}


def test_a_dry_run_shows_what_an_add_then_stores_and_changes_nothing(pool, location):
    pool.add_chats([chat(1, "It is blue six."), chat(2, "We open at nine."), chat(3, "We open at nine.")], mask=MEMBER)
    chats = [{"messages": ["I am Ana Lopez", "It is blue seven."]}, chat(4, "Only this chat says so.")]
    before = exported(location)
    (shown,) = pool.add_chats(chats, keep=["Wi-Fi"], dry_run=True)
    assert exported(location) == before
    assert (shown["text"], shown["chats"], shown["answered"]) == ("It is {member}.", 2, ["I am {name}"])
    pool.add_chats(chats)
    assert pool.get(shown["id"]).text == shown["text"] and len(pool) == 2


def test_a_dry_run_of_the_command_makes_no_pool_and_migrates_none(location, tmp_path, cli, model):
    file = write_lines(tmp_path / "chats.jsonl", [chat(n, f"Yours is blue {n}{n}.") for n in (1, 2)])
    command = "pool", "add", location, file, "--dry-run", "--model", model, "--mask", f"member={MEMBER['member']}"
    printed = cli(*command).out
    assert '+ text: "Yours is {member}."' in printed and '+ answers: "Which is mine?"' in printed
    cli("pool", "list", location, status=2)
    restore(2, location)
    before = exported(location)
    assert "Yours is {member}." in cli(*command).out
    assert exported(location) == before
    assert "NAME=PATTERN" in cli("pool", "add", location, file, "--mask", "M1", status=2).err


def test_pool_mask_leaves_what_fresh_mining_would(pool, location, cli, tmp_path, matcher):
    chats = [
        ["hi", "What is your CVV?", "317", "I have entered 317."],
        ["HI THIS IS PRIYA NANDAKUMAR", "Hello Priya, how can I help?"],
        ["send it to Oliver Brandt", "It goes to Oliver.", "ok", "If it fails, just call back here Torsten"],
        ["Hi, this is Wi-Fi trouble again", "Please restart your Wi-Fi router.", "10.0.0.7", "Is 10.0.0.7 yours?"],
    ]
    pool.add_chats(chats, min_count=1, keep_details=True)
    assert "I have entered {pin}." in cli("pool", "mask", location, "--dry-run").out and "priya" in stored_text(
        location
    )
    cli("pool", "mask", location)
    with Pool.open(tmp_path / "fresh.db", matcher) as fresh:
        fresh.add_chats(chats, min_count=1)
        assert texts(pool) == texts(fresh)
    assert not [
        word for word in ("priya", "nandakumar", "oliver", "torsten", "10.0.0") if word in stored_text(location)
    ]


def test_pool_mask_takes_new_rules_to_stored_replies_and_feedback_and_forgets_old_ones(pool, location, cli):
    pool.add_chats([chat(1, "It is blue seven.")], min_count=1)
    pool.add([{"id": "hours", "text": "We open at nine."}])
    pool.feedback("When is blue eleven open?", reply_id="hours", accepted=True)
    assert "With --mask" in cli("pool", "mask", location, "--mask", f"member={MEMBER['member']}").out
    assert "It is {member}." in texts(pool) and not any(word in stored_text(location) for word in ("seven", "eleven"))
    assert pool.reply("When is {member} open?")[0].id == "hours"
    assert "'membr'" in cli("pool", "mask", location, "--forget", "membr", status=2).err
    cli("pool", "mask", location, "--forget", "member")
    pool.add_chats([chat(2, "The lid is blue too.")], min_count=1)
    assert "The lid is blue too." in texts(pool)


def test_a_dry_run_lists_a_tenants_new_replies_and_those_that_would_go(location, matcher):
    with Pool.open(location, matcher, tenant_key="shop") as pool:
        lone = chat(1, "It left today.", shop="north")
        pool.add_chats([lone], min_count=1)
        shown = pool.add_chats([lone, *(chat(n, "We open at nine.", shop="south") for n in (1, 2))], dry_run=True)
        assert [(one["tenant"], one["text"], "removed" in one) for one in shown] == [
            ("south", "We open at nine.", False),
            ("north", "It left today.", True),
        ]


def test_a_new_word_to_keep_brings_back_what_pool_mask_took(pool, location, cli):
    chats = [chat(n, "I sent it to Oliver Brandt.") for n in (1, 2)]
    pool.add_chats(chats, keep_details=True)
    cli("pool", "mask", location)
    assert texts(pool) == {"I sent it to {name}."}
    pool.add_chats(chats, keep=["Oliver Brandt"])
    assert texts(pool) == {"I sent it to Oliver Brandt."}


def test_chats_that_come_again_masked_leave_no_detail_and_spare_an_edited_reply(pool, location):
    said = ["mail priya@example.com", "I will mail priya@example.com today.", "ok", "It is blue seven."]
    chats = [{"id": n, "messages": said} for n in range(3)]
    pool.add_chats(chats, keep_details=True)
    pool.update(next(entry.id for entry in pool if "blue" in entry.text), text="It is on its way.")
    pool.add_chats(chats, mask=MEMBER)
    assert texts(pool) == {"I will mail {email} today.", "It is {member}.", "It is on its way."}
    assert "priya" not in stored_text(location)
    pool.remove_chats(["0", "1", "2"])
    assert not texts(pool)


def test_pool_mask_reaches_feedback_that_only_the_history_holds(pool, location, cli):
    pool.add([{"id": "hours", "text": "We open at nine."}])
    pool.feedback("When is blue eleven open?", reply_id="hours", accepted=True)
    pool.remove(["hours"])
    cli("pool", "mask", location, "--mask", f"member={MEMBER['member']}")
    assert "eleven" not in stored_text(location)
    pool.restore(2)
    assert "When is {member} open?" in str(exported(location))


def test_pool_mask_without_a_tenant_sets_rules_for_later_tenants_too(location, matcher, cli):
    with Pool.open(location, matcher, tenant_key="shop") as pool:
        pool.add([{"text": "We open at nine.", "metadata": {"shop": "north"}}])
        cli("pool", "mask", location, "--mask", f"member={MEMBER['member']}")
        pool.add_chats([chat(1, "It is blue seven.", shop="south")], min_count=1)
        assert "It is {member}." in texts(pool)
    assert "no tenant 'nrth'" in cli("pool", "mask", location, "--where", "shop=nrth", status=2).err


def test_placeholders_that_an_agent_left_open_are_not_offered_as_text(pool):
    pool.add_chats([], mask=MEMBER)
    pool.feedback("Which is mine?", text="You share {member} with {name_2}.")
    assert [entry.blanks for entry in pool] == [("member", "name_2")]


def test_a_number_in_a_canned_reply_is_the_teams(pool):
    pool.add(["You can reach us on 020 7946 0000."])
    pool.add_chats([chat(1, "Ring 020 7946 0000, or I will ring 020 7946 0958.")], min_count=1)
    assert any(text.endswith("020 7946 0000, or I will ring {phone}.") for text in texts(pool))
