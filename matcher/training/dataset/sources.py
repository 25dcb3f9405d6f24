"""Training data that may hold an FAQ: canned replies with example questions."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from matcher.data.layout import Layout
from matcher.data.records import Group, Labelled, Record
from matcher.data.replies import merge_replies
from matcher.data.sources import Data, Source
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import USER, Turn

logger = logging.getLogger(__name__)


class TrainingSource(Source):
    """Chats and groups. Each question of an FAQ becomes a group, with the replies that are right and wrong for it."""

    def __init__(self, data: Data, layout: Layout | None = None) -> None:
        super().__init__(data, layout)
        self.replies: dict[str, NewReply] = {}  # the canned replies that have been read so far

    @cached_property
    def _parts(self) -> list["TrainingSource"]:
        parts = [TrainingSource(part.items, self.layout) for part in super().parts()]
        for part in parts:
            part.replies = self.replies
        return parts

    def parts(self) -> list[Source]:
        return list(self._parts)

    def __iter__(self) -> Iterator[Record]:
        if len(self._parts) > 1:
            for part in self._parts:
                yield from part
            return
        found = []
        for item in self.read(Chat, Group, NewReply):
            if isinstance(item, NewReply):
                found.append(item)
            else:
                yield item
        replies = merge_replies(found, self.layout)
        if replies:
            if not replies.keys() <= self.replies.keys():
                _check_questions(replies.values(), self.names[0] if self.names else "the data")
            self.replies.update(replies)
            yield from _question_groups(replies.values())


class ValidationSource(Source):
    """Beside an FAQ, it may hold conversations that are labelled with the id of their reply."""

    def __init__(self, data: Data, training: TrainingSource) -> None:
        super().__init__(data, training.layout)
        self._training = training

    def __iter__(self) -> Iterator[Record]:
        replies = self._training.replies
        if not replies:
            yield from super().__iter__()
            return
        for item in self.read(Chat, Group, Labelled):
            if not isinstance(item, Labelled):
                yield item
            elif item.reply in replies:
                yield Group(item.turns, (replies[item.reply].text,), (1,))
            elif item.reply is not None:
                raise InputError(f"the validation data names the reply {item.reply!r}, which the FAQ lacks; add it")


def _check_questions(replies: Iterable[NewReply], name: str) -> None:
    have_questions = [bool(reply.questions) for reply in replies]
    if not any(have_questions):
        raise InputError(
            f"{name} holds replies without example questions, so there is nothing to learn from; give each reply its "
            "questions (--column question=NAME names their column), or give chats with a conversation, a speaker and "
            "a text"
        )
    without = have_questions.count(False)
    if without:
        logger.warning("%s: training leaves out %d of its replies, which have no example question", name, without)


def _question_groups(replies: Iterable[NewReply]) -> Iterator[Group]:
    labels: dict[str, dict[str, int]] = defaultdict(dict)
    for reply in replies:
        for message in reply.counterexamples:
            labels[message].setdefault(reply.text, 0)
        for question in reply.questions:
            labels[question][reply.text] = 1
    for message, by_reply in labels.items():
        yield Group((Turn(USER, message),), tuple(by_reply), tuple(by_reply.values()))
