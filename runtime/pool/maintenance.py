"""What the pool's commands do beyond `Pool`'s own methods: importing, reindexing and calibrating."""

import random
from collections.abc import Iterator, Sequence

from matcher.runtime.errors import InputError
from matcher.runtime.pool import importing, listing
from matcher.runtime.pool.choice import fit_weights
from matcher.runtime.pool.importing import Contents
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.retrieval import Request, Shortlist
from matcher.runtime.text.chats import Chat, Example

MIN_TURNS = 20
_MOST_TURNS = 4000
_STRANGER_EVERY = 10


def load(pool: Pool, contents: Contents, min_count: int, keep_details: bool = False) -> None:
    """Add all that some files hold, in one transaction."""
    with backend_of(pool).writing() as (db, writer):
        importing.load(db, writer, contents, backend_of(pool).engine, min_count, keep_details)
        writer.note_model()


def reindex(pool: Pool, drop_others: bool) -> None:
    with backend_of(pool).writing() as (_, writer):
        writer.reindex()
        writer.note_model()
        if drop_others:
            writer.drop_other_models()


def shortlists(
    pool: Pool, examples: Sequence[Example], most: int | None = None, strategy: str = "combined"
) -> Iterator[tuple[Shortlist, str]]:
    """For each example, or a seeded sample of them: what the pool offers, and what was really said."""
    if most and len(examples) > most:
        examples = [examples[at] for at in sorted(random.Random(0).sample(range(len(examples)), most))]
    for done, (turns, reply) in enumerate(examples, 1):
        yield backend_of(pool).retriever.shortlist(Request(turns, strategy=strategy)), reply
        backend_of(pool).progress(done, len(examples))


def known_chats(pool: Pool, chats: Sequence[Chat]) -> int:
    """How many of these chats the pool was built from."""
    return sum(listing.seen_chats(backend_of(pool).store, chats))


def calibrate(pool: Pool, examples: Sequence[Example], most: int = _MOST_TURNS) -> list[float]:
    """Fit the pool's scores and probabilities to chats that it has not seen, and store them for this model."""
    cases = [(shortlist.features, shortlist.place_of(reply)) for shortlist, reply in shortlists(pool, examples, most)]
    if (found := sum(place is not None for _, place in cases)) < MIN_TURNS:
        raise InputError(
            f"calibration needs {MIN_TURNS} assistant turns whose very text the pool finds; these chats have {found}"
        )
    # A team's own chats never show a conversation on another subject.
    weights = fit_weights([*cases, *((features.as_stranger(), None) for features, _ in cases[::_STRANGER_EVERY])])
    with backend_of(pool).writing() as (_, writer):
        writer.set_calibration(weights)
    return weights
