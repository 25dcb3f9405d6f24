"""Counts of a file's rows: used, skipped for a reason, or bad."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

from matcher.runtime.errors import InputError

logger = logging.getLogger(__name__)


class Tally:
    """Counts the rows of one pass over a file, and gives each row's error its place.

    Args:
        name: The file, as messages name it.
        skip_bad_rows: Whether a row's error is a warning, after which reading goes on.
        warned: How many bad rows an earlier pass has already named.
    """

    def __init__(self, name: str, skip_bad_rows: bool = False, warned: int = 0) -> None:
        self.name, self.skip_bad_rows, self.warned = name, skip_bad_rows, warned
        self.rows = 0
        self.place = ""  # of the row that was read last
        self.skipped: Counter[str] = Counter()  # rows, by the reason
        self.left_out: Counter[str] = Counter()  # parts of rows that were otherwise used
        self.notes: list[str] = []
        self.errors = 0
        self.first_error = ""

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
            self.first_error = self.first_error or f"{self.name}, {place}: {error}"
            if self.errors > self.warned:
                self.warned = self.errors
                logger.warning("skipped %s, %s: %s", self.name, place, error)

    def reject(self, place: str, cause: str) -> None:
        """Count a row that is bad."""
        with self.row(place):
            raise InputError(cause)

    def fail(self, place: str, cause: object) -> NoReturn:
        """Raise the `InputError` of a problem that skipping a row would not fix."""
        raise InputError(f"{self.name}, {place}: {cause}") from None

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
