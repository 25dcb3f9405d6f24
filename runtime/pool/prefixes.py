"""The replies that begin with what an agent has typed."""

from collections.abc import Mapping

from matcher.runtime.pool.entries import OPENING, folded
from matcher.runtime.pool.scope import Scope
from matcher.runtime.pool.store import Transaction

_LAST_CHARACTER = "\U0010ffff"
_MOST_FORMS = 16


def read_prefix(prefix: str) -> str:
    """As replies are compared with it. A space at its end counts: "I " does not begin "It"."""
    typed = folded(prefix)
    return f"{typed} " if typed and prefix[-1].isspace() else typed


def begins_with(text: str, prefix: str) -> bool:
    return f"{folded(text[: 4 * len(prefix) + OPENING])} ".startswith(prefix)


def keys_with_prefix(db: Transaction, scope: Scope, prefix: str, values: Mapping[str, str]) -> list[int]:
    """The replies that may begin so, once their placeholders are filled. `begins_with` has the last word."""
    condition, allowed = scope.sql("replies.key")
    sql = f"SELECT key FROM replies WHERE opening >= ? AND opening < ? AND {condition}"
    keys: set[int] = set()
    for form in _stored_forms(prefix[:OPENING], {folded(f"{{{name}}}"): folded(text) for name, text in values.items()}):
        form = form[:OPENING]
        keys.update(key for (key,) in db.run(sql, form.rstrip(), form + _LAST_CHARACTER, *allowed))
    return sorted(keys)


def _stored_forms(prefix: str, values: Mapping[str, str]) -> list[str]:
    """The prefix, and the prefix with a placeholder where a value, or the start of one, was typed."""
    forms = [("", prefix)]  # what is settled, and what is still to look through
    for settled, rest in forms:
        starts = (place for place in range(len(rest)) if not rest[place - 1 : place].isalnum())
        for place in starts:
            for placeholder, value in values.items():
                if len(forms) < _MOST_FORMS and value.startswith(rest[place : place + len(value)]):
                    forms.append((settled + rest[:place] + placeholder, rest[place + len(value) :]))
    return [settled + rest for settled, rest in forms]
