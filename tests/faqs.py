"""Asking a pool of canned replies."""

from pathlib import Path

from matcher import Pool
from matcher.data.layout import Layout
from matcher.data.replies import read_contents

DESK = Path(__file__).parents[1] / "examples" / "helpdesk.csv"


def open_desk(location, matcher):
    pool = Pool.open(location, matcher)
    pool.add(read_contents([DESK], Layout()).replies)
    return pool


def answer(pool, messages, **options):
    return next((reply.id for reply in pool.reply(messages, **options)), None)


def nearest(pool, messages, **options):
    """The replies however unlikely, so that an empty list means that none may be given."""
    return pool.reply(messages, **{"min_probability": 0} | options)


def from_user(*texts):
    return [{"role": "user", "content": text} for text in texts]
