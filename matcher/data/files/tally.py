"""Counts of a file's rows: used, skipped for a reason, or bad."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

from matcher.runtime.errors import InputError

logger = logging.getLogger(__name__)

_BAD_ROWS_KEPT = 100


class ChoiceNeededError(InputError):
    """A file can be read once the user has made a choice, for which a page can offer its own control.

    Attributes:
        cause: What was found, without naming any option.
        advice: How to make the choice on the command line.
        choice: The field of `Layout` that settles it.
        subject: The kind of column or the speaker that it is about.
    """

    def __init__(self, cause: str, advice: str, choice: str, subject: str = "") -> None:
        super().__init__(cause, advice, choice, subject)
        self.cause, self.advice, self.choice, self.subject = cause, advice, choice, subject

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}"


class Tally:
    """Counts the rows of one pass over a file, and gives each row's error its place.

    Args:
        name: The file, as messages name it.
        skip_bad_rows: Whether a row's error is a warning, after which reading goes on.
        warned: How many bad rows an earlier pass has already named.
        is_quiet: Whether bad rows are kept out of the log.
    """

    def __init__(self, name: str, skip_bad_rows: bool = False, warned: int = 0, is_quiet: bool = False) -> None:
        self.name, self.skip_bad_rows, self.warned, self._is_quiet = name, skip_bad_rows, warned, is_quiet
        self.rows = 0
        self.place = ""  # of the row that was read last
        self.skipped: Counter[str] = Counter()  # rows, by the reason
        self.left_out: Counter[str] = Counter()  # parts of rows that were otherwise used
        self.notes: list[str] = []
        self.errors = 0
        self.bad_rows: list[tuple[str, InputError]] = []  # the first ones, with their places
        self.found: Counter[str] = Counter()  # items, by their kind
        self.form = ""  # the name of the format, as its reader gives it
        self.columns: dict[str, str] = {}  # of a table: for each title, the kind that it was read as, if any

    @property
    def used(self) -> int:
        return self.rows - self.skipped.total()

    def row(self, place: str) -> AbstractContextManager[None]:
        """Count a row, and check it as `checking` does."""
        self.rows += 1
        return self.checking(place)

    @contextmanager
    def checking(self, place: str, rows: int = 1) -> Iterator[None]:
        """An `InputError` in the block makes these rows bad: it is raised with their place, or they are skipped."""
        self.place = place
        try:
            yield
        except InputError as error:
            if not self.skip_bad_rows:
                self.fail(place, error)
            self.skipped["bad"] += rows
            self.errors += 1
            if len(self.bad_rows) < _BAD_ROWS_KEPT:
                self.bad_rows.append((place, error))
            if self.errors > self.warned and not self._is_quiet:
                logger.warning("skipped %s, %s: %s", self.name, place, error)
            self.warned = max(self.warned, self.errors)

    def reject(self, place: str, cause: str) -> None:
        """Count a row that is bad."""
        with self.row(place):
            raise InputError(cause)

    def skip(self, reason: str) -> None:
        """Count a row that is left out, and is not bad."""
        self.rows += 1
        self.skipped[reason] += 1

    def fail(self, place: str, cause: object) -> NoReturn:
        """Raise the `InputError` of a problem that skipping a row would not fix."""
        where = f"{self.name}, {place}" if place else self.name
        if isinstance(cause, ChoiceNeededError):
            raise ChoiceNeededError(f"{where}: {cause.cause}", cause.advice, cause.choice, cause.subject) from None
        raise InputError(f"{where}: {cause}") from None

    def summary(self) -> str:
        """Such as "used 7 rows and skipped 2 (1 private, 1 bad)", with any notes."""
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items() if count)
        rows = f"used {counted(self.used, 'row')} and skipped {self.skipped.total():,}"
        left_out = (f"left out {counted(count, part)}" for part, count in self.left_out.items())
        return "; ".join([f"{rows} ({reasons})" if reasons else rows, *left_out, *self.notes])


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 chat" or "2 replies"."""
    plural = noun.removesuffix("y") + "ies" if noun.endswith("y") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"
