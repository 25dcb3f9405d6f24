"""The architectures by name. Each puts itself here with `register`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from matcher.runtime.errors import InputError

if TYPE_CHECKING:
    from matcher.models.network import Network

Architecture = TypeVar("Architecture", bound="type[Network]")

ARCHITECTURES: dict[str, "type[Network]"] = {}
DEFAULT_ARCHITECTURE = "hybrid"


def register(*names: str) -> Callable[[Architecture], Architecture]:
    """Makes a `Network` class available as `--arch NAME`, under each of the names."""

    def add(architecture: Architecture) -> Architecture:
        ARCHITECTURES.update(dict.fromkeys(names, architecture))
        return architecture

    return add


def find_architecture(name: str) -> "type[Network]":
    if name not in ARCHITECTURES:
        others = sorted(ARCHITECTURES.keys() - {DEFAULT_ARCHITECTURE})
        raise InputError(f"unknown architecture {name!r}; choose one of {DEFAULT_ARCHITECTURE}, {', '.join(others)}")
    return ARCHITECTURES[name]
