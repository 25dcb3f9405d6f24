"""A pool's bound on wrong answers, as its calibration stores it, and whether it still holds."""

from collections.abc import Iterator
from dataclasses import dataclass

from .entries import canonical, digest
from .request import CANNED_THRESHOLD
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


def own_threshold(view: View) -> float:
    """For canned replies."""
    return view.cached("threshold", lambda: read_weights(view.calibration()).get(THRESHOLD, CANNED_THRESHOLD))


def with_bound(lookup: Lookup, weights: Weights, max_wrong: float) -> dict[str, float]:
    """The weights with all of a bound but its `THRESHOLD`, which is yet to be measured."""
    return {**weights, _MAX_WRONG: max_wrong, _CONTENTS: _contents(lookup, weights)}


def bound_of(lookup: Lookup, model: str) -> Bound | None:
    """That of the calibration which the lookup's filter gets."""
    calibration = lookup.calibration_for(model)
    weights = read_weights(calibration.weights) if calibration else {}
    if THRESHOLD not in weights:
        return None
    return Bound(weights[THRESHOLD], weights.get(_MAX_WRONG, 1), weights.get(_CONTENTS) != _contents(lookup, weights))


def outdated_bounds(tenant: Lookup, model: str) -> Iterator[tuple[dict, Bound]]:
    """Each with its filter."""
    for calibration in tenant.calibrations():
        if calibration.model == model:
            lookup = tenant.where({**tenant.scope.where, **calibration.where}, may_be_new=True)
            bound = bound_of(lookup, model)
            if bound and bound.is_outdated:
                yield calibration.where, bound


def _contents(lookup: Lookup, weights: Weights) -> float:
    """A digest of what decides the answers. Unlike a revision, it survives an export, and comes back with a restore."""
    replies = sorted((entry.id, canonical(reply_state(entry)), entry.count) for entry in lookup.canned_entries())
    verdicts = sorted((one.id, one.reply, one.verdict) for one in lookup.judgements())
    fitted = {name: weight for name, weight in weights.items() if not name.startswith(_PREFIX)}
    return int(digest(canonical([replies, verdicts, lookup.count(), fitted]))[:_DIGITS], 16) / 16**_DIGITS
