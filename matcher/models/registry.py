"""The architectures by name. Each adds itself with `register`."""

from collections.abc import Callable
from typing import Any, TypeVar

from matcher.models.config import DEFAULT_ARCHITECTURE, NetworkConfig
from matcher.models.network import Network
from matcher.runtime.errors import InputError

Architecture = TypeVar("Architecture", bound=type[Network])

ARCHITECTURES: dict[str, type[Network]] = {}


def register(*names: str) -> Callable[[Architecture], Architecture]:
    """Make a `Network` class available as `--arch NAME`.

    Args:
        names: The names that select the class.

    Returns:
        A decorator that registers the class and returns it unchanged.
    """

    def add(architecture: Architecture) -> Architecture:
        ARCHITECTURES.update(dict.fromkeys(names, architecture))
        return architecture

    return add


def find_architecture(name: str, ablation: str | None = None) -> type[Network]:
    """The class of this name. Raises `InputError` if there is none, or if it lacks the ablation."""
    if name not in ARCHITECTURES:
        others = sorted(ARCHITECTURES.keys() - {DEFAULT_ARCHITECTURE})
        raise InputError(f"unknown architecture {name!r}; choose one of {DEFAULT_ARCHITECTURE}, {', '.join(others)}")
    architecture = ARCHITECTURES[name]
    if ablation is not None and ablation not in architecture.ablations:
        raise InputError(f"{name} has no ablation {ablation!r}; choose one of {', '.join(architecture.ablations)}")
    return architecture


def new_config(arch: str = DEFAULT_ARCHITECTURE, **fields: Any) -> NetworkConfig:
    """The config of an untrained network: the architecture's defaults, overridden by `fields`."""
    architecture = find_architecture(arch, fields.get("ablation"))
    return NetworkConfig(arch, **{**architecture.defaults, **fields})
