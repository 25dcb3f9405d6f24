"""An FAQ in Markdown. Its answers keep their Markdown."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from matcher.data.files.streams import OpenFile
from matcher.data.formats import csv_files
from matcher.data.formats.outlines import BELOW_HEADINGS, QUESTION_LABEL, Heading, labelled_question, read_outline
from matcher.runtime.pool.entries import NewReply, read_reply

_QUESTION_HEADING = re.compile(r"#{1,6} .*[?？]\s*")
_UNSPACED_HASHES = re.compile(r"^(#{1,6})(?:\xa0|(?=\w.*[?？]$))", re.MULTILINE)  # as people type a heading
_OTHER_PRODUCTS = re.compile(r"^#+ ?(\?|intent:|synonym:|regex:|lookup:)", re.MULTILINE)  # .qna, and Rasa 1
_FRONT_MATTER = re.compile(r"\A\s*---\n\w+:.*?\n---\n", re.DOTALL)
_BOLD_QUESTION = re.compile(r"\s*(?:[-*] |\d+\. )?(\*\*|__)(?P<title>[^*_].{0,500}?[?？])\1:?(?P<opening>.*)")
_SUMMARY = re.compile(r"<summary[^<>]*>(.{0,1000}?)</summary>", re.IGNORECASE | re.DOTALL)
_DETAILS = re.compile(r"</?details[^<>]*>", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_LINK_TARGET = re.compile(r" {0,3}\[([^\]]{1,200})\]:\s+\S+(\s+\".*\")?\s*")


def fits(file: OpenFile) -> bool:
    if NewReply not in file.wanted or file.suffix not in (".md", ".markdown", ".mdx", ".txt", ""):
        return False
    if any(_QUESTION_HEADING.fullmatch(line.text) for line in file.head):
        return file.layout.format != "txt"
    return file.suffix not in (".txt", "") and not csv_files.is_markdown_table(file)


def read(file: OpenFile) -> Iterator[NewReply]:
    """A reply for each question. Raises `InputError` for a document that is no FAQ."""
    file.tally.form, text = "Markdown", file.document()
    if other := _OTHER_PRODUCTS.search(text):
        file.tally.fail("", f"{other[0]!r} belongs to a .qna file or to Rasa 1, which are not read; export a table")
    lines = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text).split("\n")
    headings, targets = _parse(lines)
    if not headings:
        file.tally.fail(
            "", "this Markdown has no questions; put each in a heading, in bold or after Q:, above its answer"
        )
    for reply in read_outline(lines, headings, file.tally):
        labels = dict.fromkeys(label.lower() for label in re.findall(r"\[([^\[\]]+)\]", reply.text))
        used = "\n".join(targets[label] for label in labels if label in targets)
        linked = {"text": f"{reply.text}\n\n{used}", "questions": reply.questions, "metadata": reply.metadata}
        yield read_reply(linked) if used else reply


def _parse(lines: list[str]) -> tuple[list[Heading], dict[str, str]]:
    """The headings, and the definitions of links by their labels. What no reader sees is blanked in `lines`."""
    from markdown_it import MarkdownIt

    blocks, inline = MarkdownIt().disable(["inline", "reference", "list", "blockquote"]), MarkdownIt()
    tokens = blocks.parse(_UNSPACED_HASHES.sub(r"\1 ", "\n".join(lines)))
    in_code = {index for token in tokens if token.type == "fence" and token.map for index in range(*token.map)}
    _blank_comments(lines, in_code)
    headings, targets = {}, {}
    has_hashes = any(token.markup.startswith("##") for token in tokens)
    for token, content in pairwise(tokens):
        if token.type == "heading_open" and token.map and lines[token.map[0]].strip():
            start, body = token.map
            is_above_rule = token.markup == "-" and (has_hashes or body - start > 2)  # and not meant as underlined
            if not is_above_rule:
                headings[start] = Heading(int(token.tag[1]), content.content, start, body)
    for index, line in enumerate(lines):
        if index in in_code or index in headings or not line:
            continue
        if target := _LINK_TARGET.fullmatch(line):
            targets[target[1].lower()], lines[index] = line.strip(), ""
        elif question := _summary(lines, index) or labelled_question(lines, index) or _bold_question(line, index):
            headings[index] = question
        if "details" in line.lower():
            lines[index] = _DETAILS.sub("", lines[index])
    for heading in headings.values():
        heading.title, heading.opening = _plain(inline, heading.title), _DETAILS.sub("", heading.opening)
        if label := QUESTION_LABEL.match(heading.title):
            heading.title, heading.is_labelled = heading.title[label.end() :], True
    return [headings[start] for start in sorted(headings)], targets


def _blank_comments(lines: list[str], in_code: set[int]) -> None:
    """A comment may be a note for colleagues."""
    text = "\n".join("" if index in in_code else line for index, line in enumerate(lines))
    for index, line in enumerate(_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text).split("\n")):
        lines[index] = lines[index] if index in in_code else line


def _summary(lines: list[str], index: int) -> Heading | None:
    if "<summary" not in lines[index].lower():
        return None
    text = "\n".join(lines[index : index + 5])
    found = _SUMMARY.search(text)
    if found is None:
        return None
    body, opening = index + text.count("\n", 0, found.end()) + 1, text[found.end() :].partition("\n")[0]
    return Heading(BELOW_HEADINGS, " ".join(found[1].split()), index, body, opening=opening)


def _bold_question(line: str, index: int) -> Heading | None:
    found = _BOLD_QUESTION.fullmatch(line)
    return Heading(BELOW_HEADINGS, found["title"], index, index + 1, opening=found["opening"]) if found else None


def _plain(parser: Any, title: str) -> str:
    """A title without its emphasis, links, tags and anchor."""
    (line,) = parser.parseInline(re.sub(r"\{#[\w-]+\}$", "", title[:1000]))
    return "".join(token.content for token in line.children if token.type in ("text", "code_inline")).strip()
