import pytest

from matcher import InputError


def table(header, *times):
    """A chat whose rows have these times, and their own numbers as text."""
    return f"chat;role;text;{header}\n" + "".join(f"a;user;{number};{time}\n" for number, time in enumerate(times))


def order(contents):
    return "".join(turn.text for turn in contents.chats[0].turns)


@pytest.mark.parametrize(
    ("header", "earlier", "later"),
    [
        ("time", "2024-02-01 12:00 GMT+0100", "2024-02-01 07:00 GMT-0500"),
        ("time", "Thu Feb 01 2024 12:00:00 GMT+0100 (Central European Time)", "Thu Feb 01 2024 11:30:00 UTC"),
        ("time", "2024-02-01 12:00 UTC+2", "2024-02-01 11:00 (GMT-01:00)"),
        ("time", "2024-02-01 12:00 CET", "2024-02-01 07:00 AM EST"),
        ("time", "2024-10-27 02:50 CEST", "2024-10-27 02:10 CET"),
        ("time", "2024-02-01 09:00 IST", "2024-02-01 10:00 IST"),
        ("time", "23:59", "00:01"),
        ("time", "11:59:30 PM", "12:01:00 AM"),
        ("time", "Sat 23:59", "Sun 00:01"),
        ("time", "Sun 23:59", "Mon 00:01"),
        ("date;time", "20240201;1500", "20240202;930"),
        ("date;time", "31.01.2024;15.00", "01.02.2024;9.30"),
        ("date;time", "2024-02-01;3 PM", "2024-02-02;1 PM"),
        ("time", "Dec 31 23:59", "Jan 1 00:01"),
        ("time", "1706778000000", "1706778060"),
        ("time", "1706778000000000", "1706778000.5"),
        ("time", "1706778000", "2024-02-01T09:01:00Z"),
        ("date;time", "2024-02-01;15:00", "2024-02-02;09:00"),
        ("time;date", "15:00;31/01/2024", "09:00;01/02/2024"),
        ("created_date;created_time", "2024-02-01 00:00:00;15:00", "2024-02-02 00:00:00;09:00"),
        ("Datum;timestamp", "1 Feb 2024;15:00", "2 Feb 2024;09:00"),
        ("date;wait;hour", "2024-02-01;00:09;09:00", "2024-02-01;00:01;15:00"),
        ("date;time", "45323;0.75", "45324;0.25"),
        ("date;time", "45323;15:00", "45324;09:00"),
        ("date;time", "2024-02-01;2024-02-01 09:00", "2024-02-01;2024-02-01 10:00"),
    ],
)
def test_the_true_order_is_found_whichever_row_is_first(for_pool, header, earlier, later):
    assert order(for_pool(table(header, earlier, later))) == "01"
    assert order(for_pool(table(header, later, earlier))) == "10"


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["2024-02-01 09:00 CST", "2024-02-01 10:00 IST"], "line 2: the zone CST is unknown or ambiguous"),
        (["2024-02-01 10:00", "2024-02-01 10:30+01:00"], "line 2: .*a zone that others lack"),
        (["2024-02-01 10:00", "10:05"], "line 2: .*a date or a zone"),
        (["2024-02-01 10:00", "45323.5"], "line 2: .*one form"),
        (["17:00", "09:00"], "line 2: .*depends on the date"),
        (["2024-02-01 09:00", "2024-02-01 09:00 +2500"], "line 3: cannot read the time"),
        (["2024-02-01T09:00+25:00", "1"], "line 2: cannot read the time"),
        (["1.70678E+12", "1.70678E+12"], "line 2: .*rounded by a spreadsheet"),
    ],
)
def test_times_that_do_not_tell_the_order_name_the_cause(for_pool, times, cause):
    with pytest.raises(InputError, match=f"{cause}.*--column time="):
        for_pool(table("time", *times))
    assert order(for_pool(table("time", *times), columns={"time": ""})) == "01"


def test_times_of_day_that_agree_with_the_file_are_taken(for_pool):
    assert order(for_pool(table("time", "08:00", "", "21:00"))) == "012"
