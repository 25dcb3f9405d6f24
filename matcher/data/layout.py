"""The user's options for reading files: column titles, speaker roles, date order, encoding and format."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from matcher.data.fields.columns import COLUMN_NAMES, column_name
from matcher.data.fields.times import DATE_ORDERS
from matcher.runtime.checks import describe
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply, canonical

FORMAT_NAMES = ("txt", "csv", "md", "yaml", "json", "html")


@dataclass(frozen=True)
class Layout:
    """How to read files that are not laid out or saved in the usual way.

    Attributes:
        columns: A table's own title for a kind in `COLUMN_NAMES`. An empty title says that it has no such column.
        roles: What a speaker's name stands for: "user", "assistant" or "skip". The name "*" is all other speakers.
        date_order: "dmy" or "mdy", for dates such as 01/02/2024.
        encoding: The encoding of text files, if it is not UTF-8.
        skip_bad_rows: Whether a row that cannot be read is named and left out, instead of stopping the reading.
        tenant_keys: Keys of the metadata that name a tenant. Their columns are kept, and one id may recur under each.
        format: One of `FORMAT_NAMES`, for a text file whose name and content do not show it.

    Raises:
        InputError: If a kind of column, a role, the date order, the encoding or the format is unknown.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False
    tenant_keys: tuple[str, ...] = ()
    format: str | None = None

    def with_tenant_keys(self, *keys: str | None) -> "Layout":
        return replace(self, tenant_keys=tuple(dict.fromkeys(filter(None, keys))))

    def tenant_key_of(self, title: str) -> str | None:
        """The tenant key that a column's title spells, in any letter case."""
        return next((key for key in self.tenant_keys if column_name(key) == column_name(title)), None)

    def identity(self, reply: NewReply) -> str:
        """What the rows of one reply share."""
        tenant = [reply.metadata.get(key) for key in self.tenant_keys] + [*(reply.tenant or {}).values()]
        return canonical([reply.id, *tenant]) if tenant else reply.id

    def __post_init__(self) -> None:
        for name, pairs in (("columns", self.columns), ("roles", self.roles)):
            if not isinstance(pairs, Mapping) or not all(isinstance(text, str) for text in (*pairs, *pairs.values())):
                raise InputError(f"{name} must be a dict of strings, not {describe(pairs)}")
        unknown = self.columns.keys() - COLUMN_NAMES.keys()
        if unknown:
            raise InputError(f"there is no column kind {min(unknown)!r}; choose one of {', '.join(COLUMN_NAMES)}")
        unknown = set(self.roles.values()) - {"user", "assistant", "skip"}
        if unknown:
            raise InputError(f"a speaker cannot stand for {min(unknown)!r}; choose user, assistant or skip")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"the date order must be dmy or mdy, not {self.date_order!r}")
        if self.format not in (None, *FORMAT_NAMES):
            raise InputError(f"there is no format {self.format!r}; choose one of {', '.join(FORMAT_NAMES)}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"there is no text encoding {self.encoding!r}; give one such as windows-1252, utf-16 or shift-jis"
            ) from None
