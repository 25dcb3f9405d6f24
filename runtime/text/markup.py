"""What the sender of a message wrote, without the mail that it quotes or the HTML that carries it."""

import re

from .messages import well_formed
from .tfidf import READ_CHARACTERS, clip

# A tag alone, as in "what does <div> do?", is something that the sender wrote.
_HTML = re.compile(r"\A\s*<(?:!doctype|html|body)|\A\s*<[a-z!].*</[a-z]\w*>\s*\Z", re.IGNORECASE | re.DOTALL)
_STYLED = re.compile(
    r"<(p|div|span|[biua]|em|strong|font)\b[^<>]*>[^<>\w]*\w[^<>]*</\1>|[\w.,?!]<br ?/?>", re.IGNORECASE
)
_UNSEEN = ("head", "style", "script")
_BLOCKS = ("p", "div", "br", "li", "tr", "td", "blockquote", "h1", "h2", "h3", "h4")
_LINES_SEARCHED = 40


def written_text(message: str) -> str:
    """The sender's own words, clipped to what is read. A message that has none is returned as it came."""
    text = message
    if "<" in text and (_HTML.match(text) or _STYLED.search(text, 0, READ_CHARACTERS)):
        text = _from_html(text)
    if "\n" in text:
        text = _without_quotes(text)
    return clip(text.strip() or message)


def _from_html(markup: str) -> str:
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True)
    if (page := etree.fromstring(well_formed(markup).encode(), parser)) is None:
        return ""
    etree.strip_elements(page, *_UNSEEN, with_tail=False)
    pieces, quoted = [], 0
    for event, element in etree.iterwalk(page, events=("start", "end")):
        if element.tag == "blockquote":
            quoted += 1 if event == "start" else -1
        if element.tag in _BLOCKS:
            pieces.append("\n> " if quoted else "\n")
        pieces.append(re.sub(r"\s+", " ", (element.text if event == "start" else element.tail) or ""))
    return "".join(pieces)


def _without_quotes(mail: str) -> str:
    import quotequail

    lines = [line.strip() for line in mail.splitlines() if line.strip()]
    # Its patterns are slow on long lines, and only the place of the quotation is wanted.
    start = "\n".join(line[:200] for line in lines[:_LINES_SEARCHED])
    if (parts := quotequail.unwrap(start)) is not None:
        if above := parts.get("text_top"):
            lines = lines[: above.count("\n") + 1]
        elif below := parts.get("text_bottom"):
            lines = below.splitlines()
    if "--" in lines[1:]:  # a signature follows
        lines = lines[: lines.index("--", 1)]
    return "\n".join(line for line in lines if not line.startswith(">"))
