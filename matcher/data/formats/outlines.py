"""An FAQ that is written as a document: headings, some of which are questions, each above its text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from matcher.data.fields.transcripts import ADVICE, is_transcript, names_both_sides
from matcher.data.files.tally import Tally
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply, read_reply

BELOW_HEADINGS = 7  # the level of a question that is marked in another way
_LABEL = r"[-*_\s]{{0,8}}(\d{{1,4}}[.)] ?)?({})\s?\d{{0,4}}[*_]{{0,2}}\s?([:：]|[.)](?=[*_]*\s))([*_]{{2}})?\s*"
QUESTION_LABEL = re.compile(_LABEL.format("q|question|问|问题"), re.IGNORECASE)
ANSWER_LABEL = re.compile(_LABEL.format("a|ans|answer|答|回答"), re.IGNORECASE)
_ANSWER_IN_LINE = re.compile(r"(?<=[\s?？])[*_]{0,2}(a|answer|答)[:：]", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,4}(\.\d{1,4})*[.)]\s+")
_RULE = re.compile(r"\s*([-*_=]\s*){3,}")
_CONTENTS_LINE = re.compile(r"\s*([-*+]|\d+\.)?\s*\[[^\]]*\]\(#[^)]*\)\s*")  # also "back to top"
_SECTION_TITLE = re.compile(r"#+ .*|\[[^\]]*\]|=+ .* =+|[^\W\d_]+([ &/]+[^\W\d_]+){0,3}:?")


@dataclass
class Heading:
    """A heading that stands on the lines from `start` up to `body`, which count from 0."""

    level: int
    title: str
    start: int
    body: int
    is_labelled: bool = False  # with "Q:"
    opening: str = ""  # the start of its answer, where that shares its line
    end: int = 0  # of all that stands under it
    children: list["Heading"] = field(default_factory=list)

    @property
    def asks(self) -> bool:
        return self.is_labelled or self.title.endswith(("?", "？", "؟"))

    @property
    def holds_questions(self) -> bool:
        return any(child.asks or child.holds_questions for child in self.children)


def labelled_question(lines: Sequence[str], start: int) -> Heading | None:
    """The question that starts with "Q:" on this line, and goes on until "A:" if that comes before a blank line."""
    label = QUESTION_LABEL.match(lines[start])
    if label is None:
        return None
    title, body, opening = lines[start][label.end() :], start + 1, ""
    if answer := _ANSWER_IN_LINE.search(title):
        title, opening = title[: answer.start()], title[answer.start() :]
    for index in range(body, body if opening else min(body + 5, len(lines))):
        if not lines[index].strip() or QUESTION_LABEL.match(lines[index]):
            break
        if ANSWER_LABEL.match(lines[index]):
            title, body = " ".join([title, *lines[body:index]]), index
            break
    return Heading(BELOW_HEADINGS, " ".join(title.split()).strip("*_|,; "), start, body, True, opening)


def read_outline(lines: Sequence[str], headings: list[Heading], tally: Tally) -> Iterator[NewReply]:
    """A reply for each question. Raises `InputError` if the document is no FAQ, or a question has no answer."""
    if names_both_sides(re.split(r"[:(\[]", heading.title)[0] for heading in headings):
        tally.fail("", f"this looks like a chat's transcript, and not like an FAQ; {ADVICE}")
    top = _nested(headings, len(lines))
    while len(top.children) == 1 and top.children[0].children and _is_section(top.children[0]):  # the title
        _count_unasked(lines, top, tally)
        top = top.children[0]
    first, *others = top.children
    if first.level == 1 and not first.asks and not first.children and others and all(other.asks for other in others):
        top.children = others  # a title on the questions' own level
    entries = list(_entries(lines, top, "", tally))
    if len(entries) == 1 and not entries[0][0].asks:
        tally.fail("", f"there is only the heading {entries[0][0].title!r}; an FAQ has each question as a heading")
    for heading, section in entries:
        with tally.row(f"line {heading.start + 1:,}"):
            answer = _answer(lines, heading)
            if not answer:
                if heading.asks:
                    raise InputError(f"the question {heading.title[:60]!r} has no answer; write one, or remove it")
                tally.skipped["without text"] += 1
                continue
            if not heading.asks and is_transcript(answer.splitlines()):
                raise InputError(f"this looks like a chat's transcript, and not like an answer; {ADVICE}")
            number = _NUMBER.match(heading.title)
            question = heading.title[number.end() if number else 0 :]
            yield read_reply(
                {"text": answer, "questions": [question], "metadata": {"section": section} if section else {}}
            )


def _nested(headings: list[Heading], end: int) -> Heading:
    path = [Heading(0, "", 0, 0, end=end)]
    for heading in headings:
        while path[-1].level >= heading.level:
            path.pop().end = heading.start
        heading.end = end
        path[-1].children.append(heading)
        path.append(heading)
    return path[0]


def _is_section(heading: Heading) -> bool:
    """The headings under a question are part of its answer, unless they ask something themselves."""
    return heading.holds_questions or (bool(heading.children) and not heading.asks)


def _entries(lines: Sequence[str], parent: Heading, section: str, tally: Tally) -> Iterator[tuple[Heading, str]]:
    """The headings that have an answer below them, each with the title of its section."""
    _count_unasked(lines, parent, tally)
    for heading in parent.children:
        if not _is_section(heading):
            yield heading, section
            continue
        own_part = Heading(heading.level, heading.title, heading.start, heading.body, end=heading.children[0].start)
        if heading.asks and _answer(lines, own_part):  # a question with further questions under it
            yield own_part, section
            heading.body = own_part.end
        yield from _entries(lines, heading, section if heading.asks else heading.title, tally)


def _count_unasked(lines: Sequence[str], parent: Heading, tally: Tally) -> None:
    if any(map(str.strip, lines[parent.body : parent.children[0].start])):
        tally.left_out["introductory passage"] += 1


def _answer(lines: Sequence[str], heading: Heading) -> str:
    body = [line.rstrip() for line in (heading.opening, *lines[heading.body : heading.end])]
    while body and (not body[-1] or _RULE.fullmatch(body[-1][:200]) or _CONTENTS_LINE.fullmatch(body[-1][:500])):
        body.pop()
    is_last_alone = heading.end < len(lines) and len(body) > 2 and not body[-2] and any(body[:-2])
    if heading.is_labelled and is_last_alone and _SECTION_TITLE.fullmatch(body[-1][:200]):
        body.pop()  # the title of the next questions
    text = "\n".join(body).strip()
    label = ANSWER_LABEL.match(text)
    return text[label.end() :] if label and (heading.is_labelled or label[3] in ":：") else text
