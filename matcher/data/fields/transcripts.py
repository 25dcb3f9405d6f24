"""Detecting a chat that is written out as text, with a speaker at the start of each line."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from matcher.data.fields.columns import column_name
from matcher.data.fields.speakers import KNOWN_SPEAKERS
from matcher.runtime.text.messages import ASSISTANT, USER

ADVICE = (
    "give chats as JSON messages or as a table with conversation, speaker and text columns, "
    "and replies as a table with a column called reply"
)
_SPOKEN_LINE = re.compile(
    r"[\W\d]{0,40}?(?P<time>\d:\d\d[\W\d]{0,20}?([AP]M\W{1,4})?)?"
    r"(?P<name>[^\W\d]\w{0,20}( \w{1,20}){0,2})( ?\([^)]{0,30}\))?[\]* ]{0,4}((?P<colon>[:：]|> )|[,;|\t])"
)


def is_transcript(lines: Iterable[str]) -> bool:
    """Whether lines start with their speakers, as in "Customer: …" or "[09:00] Ana: …"."""
    lines = [part for line in lines for part in line.split("###") if part.strip()]  # as prompts mark a turn
    found = [match for match in map(_SPOKEN_LINE.match, lines) if match]
    if names_both_sides(match["name"] for match in found):
        return True
    found = [match for match in found if match["colon"]]
    names = [match["name"] for match in found]
    take_turns = any(_speaks_again(names[start : start + 3]) for start in range(len(names)))
    timed = len(set(names)) > 1 and all(match["time"] for match in found)
    return 2 * len(found) > len(lines) and (take_turns or timed)


def names_both_sides(names: Iterable[str]) -> bool:
    return {USER, ASSISTANT} <= {KNOWN_SPEAKERS.get(column_name(name)) for name in names}


def _speaks_again(speakers: Sequence[str]) -> bool:
    """Whether someone speaks, then another, and then the first again."""
    return len(set(speakers)) < len(list(groupby(speakers)))
