"""Whose part of a pool a call is about: its `where` and, in a pool with a tenant key, its tenant."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..checks import describe
from ..errors import InputError
from .entries import Tags, read_metadata, storable, tags_of

_MOST_KEYS = 32
_LONGEST_TENANT = 100
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class Scope:
    """With a tenant key and no tenant, it is the whole pool, which can be listed but has no ids of its own."""

    tenant_key: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    tenant: str = ""

    def narrowed(self, where: Mapping[str, Any], name: str = "where") -> "Scope":
        """The scope of this filter. Raises `InputError` if the pool has tenants, and it does not name exactly one."""
        if self.tenant_key is None:
            return Scope(None, where)
        tenant, *others = self.tenants_in(where, name)
        if others:
            raise InputError(f"{name} names {len(others) + 1} tenants; give one value for {self.tenant_key!r}")
        # A table has "7" where JSON has 7, and both mean one tenant.
        spellings = [tenant, int(tenant)] if _WHOLE_NUMBER.fullmatch(tenant) else tenant
        return Scope(self.tenant_key, {**where, self.tenant_key: spellings}, tenant)

    def of_tenant(self, tenant: str) -> "Scope":
        """All that one tenant has. Without a tenant key, the tenant "" has everything."""
        return self.narrowed({self.tenant_key: tenant}) if self.tenant_key else Scope()

    def tenants_in(self, metadata: Mapping[str, Any], name: str) -> list[str]:
        """Raises `InputError` if there is none."""
        assert self.tenant_key is not None
        given = [str(value) for value in _values(metadata.get(self.tenant_key)) if type(value) in (str, int)]
        if self.tenant_key not in metadata:
            found = f"; it has only {describe(list(metadata))}" if metadata else ""
            raise InputError(
                f"this pool keeps tenants apart by {self.tenant_key!r}, so {name} must name one{found}; "
                f"on the command line, add --where {self.tenant_key}=NAME"
            )
        if not given or not all(map(_is_a_name, given)):
            raise InputError(
                f"in {name}, a tenant must be a text of 1 to {_LONGEST_TENANT} characters or a whole number, "
                f"not {describe(metadata[self.tenant_key])}"
            )
        return list(dict.fromkeys(given))

    @cached_property
    def tags(self) -> Tags:
        return tags_of(self.where)

    @property
    def filter(self) -> dict[str, Any]:
        """What `where` says beside the tenant."""
        return {key: value for key, value in self.where.items() if key != self.tenant_key}

    def name(self, id: str) -> str:
        """An id as it is stored: after its tenant, so that each tenant's ids are its own."""
        return self._prefix + id

    def names(self, ids: Iterable[str]) -> list[str]:
        prefix = self._prefix
        return [prefix + id for id in ids]

    def split(self, name: str) -> tuple[str, str]:
        """The tenant and the id in a stored name."""
        if self.tenant_key is None:
            return "", name
        tenant, end = _DECODER.raw_decode(name)
        return tenant, name[end:]

    def id(self, name: str) -> str:
        return self.split(name)[1]

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        """Whether `where` lets this metadata through."""
        return self.where.keys() <= metadata.keys() and self.placed(metadata) is not None

    def is_within(self, where: Mapping[str, Any]) -> bool:
        """Whether another filter lets through all that this one does."""
        own = dict(zip(self.where, self.tags, strict=True))
        return all(key in own and set(own[key]) <= set(tags) for key, tags in zip(where, tags_of(where), strict=True))

    def placed(self, metadata: Mapping[str, Any]) -> dict[str, Any] | None:
        """The metadata with only the values that `where` allows, and with those for any key that it lacks.

        None if it belongs elsewhere.
        """
        placed = dict(metadata)
        for (key, wanted), tags in zip(self.where.items(), self.tags, strict=True):
            if key not in metadata:
                is_one_value = len(set(map(str, _values(wanted)))) == 1
                placed[key] = _values(wanted)[0] if is_one_value else wanted
                continue
            allowed = [value for value in _values(metadata[key]) if not set(tags).isdisjoint(*tags_of({key: [value]}))]
            if not allowed:
                return None
            if allowed != _values(metadata[key]):
                placed[key] = allowed if allowed[1:] else allowed[0]
        return placed

    @cached_property
    def _prefix(self) -> str:
        if self.tenant_key is None:
            return ""
        if not self.tenant:
            self.tenants_in({}, "where")
        return json.dumps(self.tenant, ensure_ascii=False)


def read_where(where: object) -> dict[str, Any]:
    checked = {} if where is None else read_metadata(where, "where")
    if len(checked) > _MOST_KEYS:
        raise InputError(f"where has {len(checked):,} keys, over the limit of {_MOST_KEYS}")
    return checked


def parse_where(conditions: Iterable[str] | None) -> dict[str, Any]:
    """From `KEY=VALUE` on a command line or in a URL. Those have no types, so `tier=2` is the text and the number."""
    wanted: dict[str, list[Any]] = {}
    for condition in conditions or ():
        key, has_value, text = condition.partition("=")
        if not has_value:
            raise InputError(f"where takes KEY=VALUE, not {describe(condition)}")
        wanted.setdefault(key, []).append(text)
        with suppress(ValueError, RecursionError):
            wanted[key].append(json.loads(text, parse_constant=str))
    return read_where({key: values if values[1:] else values[0] for key, values in wanted.items()})


def _is_a_name(text: str) -> bool:
    return bool(text.strip()) and len(text) <= _LONGEST_TENANT and storable(text) == text


def _values(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
