"""A pool's history as users read it, and going back to one of its revisions."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from ... import masking
from ...checks import check_count, check_range
from ...errors import ConflictError, InputError
from ...text.messages import Turn
from ..entries import WRITTEN, Calibration, Judgement, NewReply, Use, canonical, differing
from ..placeholders import names_in
from ..store import History, Lookup, Writer
from ..store.history import Step
from ..store.journal import CALIBRATION, FEEDBACK, REPLY, USE, State, Thing
from .conflicts import quoted

_MOST_LISTED = 1_000_000


def revisions(whole: Lookup, where: Mapping[str, Any], limit: int) -> list[dict[str, Any]]:
    """The newest revisions, each with its changes."""
    check_count(limit, "limit")
    check_range(limit, "limit", 1, _MOST_LISTED)
    history = History(_chosen(whole, where))
    listed = history.revisions(limit)
    changes = defaultdict(list)
    for step in history.steps_since(listed[-1][0] - 1) if listed else ():
        if step.thing.kind != USE:
            changes[step.revision].append(_described(step))
    return [
        {
            "revision": number,
            "time": datetime.fromtimestamp(seconds, UTC).isoformat(),
            "command": command,
            "changes": changes[number],
        }
        for number, seconds, command in listed
    ]


def restore(whole: Writer, revision: int, where: Mapping[str, Any], force: bool = False) -> int:
    """Make the canned replies, their corrections and the calibration what they were at a revision.

    Returns how many of those changed. What was erased since stays gone.
    """
    history = History(_chosen(whole.lookup, where))
    _check_revision(history, revision)
    if whole.scope.tenant_key and not where and not force:
        raise ConflictError(
            f"this pool keeps tenants apart; name one with --where {whole.scope.tenant_key}=NAME, "
            "or restore them all with --force (force=True)"
        )
    now: dict[Thing, State] = {}
    then: dict[str, dict[Thing, State]] = defaultdict(dict)
    first: dict[Thing, State] = {}  # what the oldest of those changes made
    for step in history.steps_since(revision):
        first[step.thing] = step.after
        is_newest = step.thing not in now
        now.setdefault(step.thing, step.after)
        if is_newest or step.thing.kind != USE:  # a reply gets back the uses that it had last
            then[step.thing.tenant][step.thing] = step.before
    count = 0
    for tenant, states in then.items():
        changed = {thing: state for thing, state in states.items() if canonical(state) != canonical(now[thing])}
        _apply(whole.of_tenant(tenant), changed, now, first)
        count += sum(thing.kind != USE for thing in changed)
    return count


def undo(whole: Writer, revisions: Collection[int], feedback: Sequence[str], where: Mapping[str, Any]) -> None:
    """Take back what some revisions did, and the feedback with these ids, and leave all other changes as they are.

    Raises `ConflictError` if one of the same things has been changed since, or if there is nothing to take back.
    """
    writer = whole.named_in(where)
    history = History(writer.lookup)
    for revision in revisions:
        _check_revision(history, revision)
    now: dict[Thing, State] = {}
    before: dict[Thing, State] = {}
    first: dict[Thing, State] = {}
    for step in history.steps_since(min(revisions) - 1) if revisions else ():
        present = now.setdefault(step.thing, step.after)
        if step.revision not in revisions:
            continue
        is_checked = step.thing not in before and step.thing.kind in (REPLY, CALIBRATION)
        if is_checked and canonical(present) not in (canonical(step.after), canonical(step.before)):
            text = (present or step.after or {}).get("text")
            name = f"the reply {quoted(text)}" if text else "the threshold"
            raise ConflictError(f"{name} has been changed again since, and that would be lost; see the history")
        before[step.thing], first[step.thing] = step.before, step.after
    changed = {thing: state for thing, state in before.items() if canonical(state) != canonical(now[thing])}
    verdicts = writer.lookup.judgements(feedback)  # those on mined replies have no history
    if not changed and not verdicts:
        raise ConflictError("there is nothing to take back: that is undone already, or it came from chats")
    writer.verdicts.withdraw(verdicts)
    _apply(writer, changed, now, first)


def prune(whole: Writer, revision: int, force: bool) -> None:
    """Forget what the pool held before a revision."""
    _check_revision(whole.history, revision)
    if not force:
        raise ConflictError(f"no revision before {revision} could be restored again; to go ahead, add --force")
    whole.work.journal.prune(revision)
    whole.work.must_scrub = True


def _chosen(whole: Lookup, where: Mapping[str, Any]) -> Lookup:
    if where and where.keys() != {whole.scope.tenant_key}:
        raise InputError(
            "a history is kept for the whole pool, or for each tenant of a tenant key; drop any other filter"
        )
    return whole.where(where) if where else whole


def _check_revision(history: History, revision: int) -> None:
    check_count(revision, "the revision", minimum=0)
    if not history.oldest <= revision <= history.newest:
        raise InputError(f"this pool has the revisions {history.oldest} to {history.newest}, and not {revision}")


def _apply(
    writer: Writer, states: Mapping[Thing, State], now: Mapping[Thing, State], first: Mapping[Thing, State]
) -> None:
    def of_kind(kind: str) -> list[tuple[Thing, Any]]:
        return [(thing, state) for thing, state in states.items() if thing.kind == kind]

    stale = {(thing.name, thing.reply) for thing, _ in of_kind(FEEDBACK)}
    stored = writer.lookup.judgements([id for id, _ in stale])
    writer.verdicts.withdraw([one for one in stored if (one.id, one.reply) in stale])

    _take_back(writer, {thing.reply: first[thing] or {} for thing, state in of_kind(REPLY) if state is None})
    writer.put([_as_reply(thing.reply, state) for thing, state in of_kind(REPLY) if state], overrules=False)
    returned = {thing.reply for thing, state in of_kind(REPLY) if state and now[thing] is None}
    uses = defaultdict(list)
    for thing, state in of_kind(USE):
        if thing.reply in returned:
            uses[thing.reply].append(Use(**state))

    judgements = sorted((_as_judgement(state) for _, state in of_kind(FEEDBACK) if state), key=lambda one: one.key)
    for one in judgements:
        uses[one.reply] += [Use(one.id, 0, ())] if one.verdict == WRITTEN else []
    writer.record_uses(uses)
    writer.verdicts.record(judgements)

    for thing, state in of_kind(CALIBRATION):
        writer.set_calibration(Calibration(**(state or {**(now[thing] or {}), "weights": None})))


def _take_back(writer: Writer, first_states: Mapping[str, Mapping[str, Any]]) -> None:
    """Undo the adding of canned replies. Those that were mined before, or waited for review, are so again."""
    stored = writer.lookup.bookkeeping(list(first_states))
    histories = writer.lookup.histories({one.key: id for id, one in stored.items() if one.was_mined})
    mined = []
    for id, uses in histories.items():
        text, blanks = first_states[id]["text"], first_states[id]["blanks"]
        open_names = tuple(name for name in names_in(text) if name in blanks or name in masking.KINDS)
        for_review = not any(use.times for use in uses)
        mined.append(NewReply(id, text, min_chats=stored[id].was_mined, blanks=open_names, for_review=for_review))
    writer.make_mined_again(mined)
    writer.remove([id for id in first_states if id not in histories])
    writer.lookup.erased.add("removed", first_states)


def _as_reply(id: str, state: Mapping[str, Any]) -> NewReply:
    fields: dict[str, Any] = {name: tuple(value) if isinstance(value, list) else value for name, value in state.items()}
    return NewReply(id, **fields)


def _as_judgement(state: Mapping[str, Any]) -> Judgement:
    return Judgement(**state)._replace(turns=tuple(Turn(*turn) for turn in state["turns"]))


def _described(step: Step) -> dict[str, Any]:
    """Of a reply that was edited, only the fields that differ."""
    (tenant, kind, reply, name, _), before, after = step.thing, step.before, step.after
    if kind == FEEDBACK:
        before, after = (
            state and {"id": name, "verdict": state["verdict"], "message": _as_judgement(state).message}
            for state in (before, after)
        )
    elif kind == REPLY and before and after:
        names = differing(before, after)
        before, after = ({name: state[name] for name in names} for state in (before, after))
    return {"kind": kind, "reply": reply or None, "tenant": tenant or None, "before": before, "after": after}
