"""Which other answers a correction would change."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...text.messages import USER, Turn
from ..backend import PoolBackend
from ..conversation import last_request
from ..edit.teaching import Correction, teach
from ..entries import folded
from ..store.work import Progress
from .replay import replaying

_RECORDED, _QUESTIONS = 200, 50  # someone is waiting, and so are other writers
_MOST_LISTED = 20


@dataclass(frozen=True)
class OtherAnswer:
    """The replies' texts are None for silence."""

    message: str
    times: int
    before: str | None
    after: str | None


@dataclass(frozen=True)
class SideEffects:
    checked: int  # conversations
    changed: int  # different messages
    results: list[OtherAnswer]  # the most frequent first


def side_effects(
    backend: PoolBackend, correction: Correction, tried: Sequence[tuple[Turn, ...]], progress: Progress
) -> SideEffects:
    """Among the newest recorded conversations, those that were `tried`, and the corrected replies' own."""
    with backend.trying(progress) as whole:
        lookup = whole.named_in(correction.where).lookup
        ids = [id for id in (correction.wrong, correction.right) if id is not None]
        others: list[tuple[Turn, ...]] = [
            (Turn(USER, text),) for entry in lookup.entries(ids) for text in entry.questions[-_QUESTIONS:]
        ]
        others += [one.turns for one in lookup.judgements_on(ids)]
        with replaying(backend.store, whole, dict(correction.where), _RECORDED, [*tried, *others]) as replay:
            teach(whole, correction)
            whole.work.finish()
        meant = _meant(correction)
        changes = [one for one in replay.changes if folded(one.message) not in meant]
        listed = changes[:_MOST_LISTED]
        texts = lookup.texts([id for one in listed for id in (one.before, one.after) if id is not None])
    shown = [
        OtherAnswer(one.message, one.times, texts.get(one.before or ""), texts.get(one.after or "")) for one in listed
    ]
    return SideEffects(replay.conversations, len(changes), shown)


def _meant(correction: Correction) -> set[str]:
    """The messages whose answers it should change, folded."""
    questions = correction.reply.questions if correction.reply else ()
    asked = [last_request(correction.turns)] if correction.turns else []
    return {folded(text) for text in (*correction.examples, *questions, *asked)}
