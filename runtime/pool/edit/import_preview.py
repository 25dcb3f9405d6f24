"""What adding a file would do, in short enough a form for a page."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..placeholders import needs_values
from ..store import Writer
from ..store.history import reply_state
from . import imports
from .admission import Skipped
from .conflicts import Edit
from .contents import Contents

_MOST_LISTED = 50


@dataclass
class Listed:
    """A count, with the first of what it counts."""

    count: int = 0
    results: list[Any] = field(default_factory=list)

    def add(self, item: Any) -> None:
        self.count += 1
        if self.count <= _MOST_LISTED:
            self.results.append(item)


@dataclass
class ImportPreview:
    added: Listed = field(default_factory=Listed)  # replies, each with its `id` and its fields
    changed: Listed = field(default_factory=Listed)  # each with `id`, `text`, and what differs `before` and `after`
    mined: Listed = field(default_factory=Listed)  # replies that the file's chats would bring, or use again
    conflicts: Listed = field(default_factory=Listed)  # others' work that would be undone
    clashes: Listed = field(default_factory=Listed)  # new replies' questions that a stored reply has too
    unchanged: int = 0
    templates: int = 0  # new or changed replies that are given only with values
    chats: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # by the reason


def preview_import(whole: Writer, contents: Contents, options: imports.Loading) -> ImportPreview:
    """The writer's work must be rolled back afterwards."""
    preview, skipped = ImportPreview(), Skipped()
    for plan in imports.plans(whole, contents, options, skipped):
        preview.chats += len(plan.arrivals)
        for loss in plan.losses:
            preview.conflicts.add(loss)
        for edit in plan.edits:
            _note(preview, edit)
        asked = [text for _, before, after in plan.edits if after and not before for text in after.questions]
        for question in sorted(plan.writer.lookup.stored_questions(asked)):
            preview.clashes.add(question)
    preview.skipped = dict(skipped.counts())
    if contents.chats:  # only masking and counting them shows what they bring
        for reply in imports.preview(whole, Contents(chats=contents.chats), replace(options, force=True)):
            if "removed" not in reply:
                preview.mined.add({name: reply[name] for name in ("id", "text", "chats")})
    return preview


def _note(preview: ImportPreview, edit: Edit) -> None:
    if edit.after is None or not edit.fields:
        preview.unchanged += 1
        return
    preview.templates += needs_values(edit.after.text)
    after = reply_state(edit.after)
    if edit.before is None:
        preview.added.add({"id": edit.id} | after)
    else:
        states = {"before": reply_state(edit.before), "after": after}
        differing = {side: {name: state[name] for name in edit.fields} for side, state in states.items()}
        preview.changed.add({"id": edit.id, "text": edit.after.text} | differing)
