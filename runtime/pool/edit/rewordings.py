"""Telling a reply whose text was changed in a file without ids from a new one."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..entries import canonical, digest, folded
from ..store import Lookup
from .contents import Contents


def with_stored_ids(whole: Lookup, contents: Contents, where: Mapping[str, Any]) -> Contents:
    """Give a reply that has no id that of the one stored reply which has its metadata and any of its questions.

    It would otherwise be added beside its old wording, and the two would compete for the same messages.
    """
    if whole.scope.tenant_key and not where:
        return contents
    lookup, named = whole.where(where, may_be_new=True), {reply.id for reply in contents.replies}
    stored, holders = lookup.canned_entries(), defaultdict(set)
    for entry in stored:
        for question in entry.questions:
            holders[canonical(lookup.scope.placed(entry.metadata)), folded(question)].add(entry.id)
    ids, known = {}, {entry.id for entry in stored}
    for reply in contents.replies:
        if reply.id == digest(reply.text) and reply.id not in known:
            metadata = canonical(lookup.scope.placed(reply.metadata))
            found = {id for question in reply.questions for id in holders[metadata, folded(question)]}
            if len(found) == 1 and found.isdisjoint(named):
                ids[reply.id] = found.pop()
    claims = Counter(ids.values())
    renamed = [replace(one, id=ids[one.id]) if claims[ids.get(one.id, "")] == 1 else one for one in contents.replies]
    return replace(contents, replies=renamed)
