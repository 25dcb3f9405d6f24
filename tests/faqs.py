"""Asking a pool of canned replies."""

from pathlib import Path

from matcher import Pool
from matcher.data.layout import Layout
from matcher.data.replies import read_contents

DESK = Path(__file__).parents[1] / "examples" / "helpdesk.csv"


def open_desk(location, matcher):
    pool = Pool.open(location, matcher)
    pool.add(read_contents([DESK], Layout()).replies.values())
    return pool


def answer(pool, messages, **options):
    return next((reply.id for reply in pool.reply(messages, min_probability=0.5, **options)), None)


def from_user(*texts):
    return [{"role": "user", "content": text} for text in texts]
