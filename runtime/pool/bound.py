"""A pool's bound on wrong answers, as its calibration stores it, and whether it still holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..checks import check_range
from ..errors import InputError
from .entries import canonical, digest
from .request import CANNED_THRESHOLD
from .scope import read_where
from .softmax import Weights, read_weights
from .store import Lookup, View
from .store.history import reply_state

_PREFIX = "bound."
THRESHOLD, _MAX_WRONG, _CONTENTS = (_PREFIX + name for name in ("threshold", "max_wrong", "contents"))
_DIGITS = 12  # hexadecimal, which a float holds exactly


@dataclass(frozen=True)
class Bound:
    """With 95% confidence, at most `max_wrong` of the canned answers at `threshold` were wrong.

    It `is_outdated` once the replies, their corrections or the calibration differ from those that it was measured with.
    """

    threshold: float
    max_wrong: float
    is_outdated: bool


@dataclass(frozen=True)
class Drawn:
    """How `pool sample` came by a labelled conversation. The defaults are for any other."""

    where: dict[str, Any] = field(default_factory=dict, hash=False)  # of its request
    above: float = 0  # only what passed this threshold was drawn
    contents: float | None = None  # of the pool whose answers were drawn

    @classmethod
    def read(cls, line: Mapping[str, Any]) -> "Drawn":
        if "drawn" not in line:
            return cls()
        drawn = line["drawn"]
        if not isinstance(drawn, Mapping) or not isinstance(drawn.get("contents"), float | None):
            raise InputError("drawn belongs to `pool sample`; leave it as it was written")
        check_range(drawn.get("above"), "drawn's above", 0, 1)
        return cls(read_where(line.get("metadata")), drawn["above"], drawn.get("contents"))


def own_threshold(view: View) -> float:
    """For canned replies."""
    return view.cached("threshold", lambda: read_weights(view.calibration()).get(THRESHOLD, CANNED_THRESHOLD))


def with_bound(lookup: Lookup, model: str, max_wrong: float) -> dict[str, float]:
    """The calibration with all of a bound but its `THRESHOLD`, which is yet to be measured."""
    return {**_weights(lookup, model), _MAX_WRONG: max_wrong, _CONTENTS: contents_of(lookup, model)}


def bound_of(lookup: Lookup, model: str) -> Bound | None:
    """That of the calibration which the lookup's filter gets."""
    weights = _weights(lookup, model)
    if THRESHOLD not in weights:
        return None
    return Bound(weights[THRESHOLD], weights.get(_MAX_WRONG, 1), weights.get(_CONTENTS) != contents_of(lookup, model))


def outdated_bounds(tenant: Lookup, model: str) -> Iterator[tuple[dict, Bound]]:
    """Each with its filter."""
    for calibration in tenant.calibrations():
        if calibration.model == model:
            lookup = tenant.where({**tenant.scope.where, **calibration.where}, may_be_new=True)
            bound = bound_of(lookup, model)
            if bound and bound.is_outdated:
                yield calibration.where, bound


def contents_of(lookup: Lookup, model: str) -> float:
    """A digest of what decides the answers. Unlike a revision, it survives an export, and comes back with a restore."""
    replies = sorted((entry.id, canonical(reply_state(entry)), entry.count) for entry in lookup.canned_entries())
    verdicts = sorted((one.id, one.reply, one.verdict) for one in lookup.judgements())
    fitted = {name: weight for name, weight in _weights(lookup, model).items() if not name.startswith(_PREFIX)}
    return int(digest(canonical([model, replies, verdicts, lookup.count(), fitted]))[:_DIGITS], 16) / 16**_DIGITS


def _weights(lookup: Lookup, model: str) -> Weights:
    calibration = lookup.calibration_for(model)
    return read_weights(calibration.weights) if calibration else {}
