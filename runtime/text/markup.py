"""What the sender of a message wrote, without the mail that it quotes or the HTML that carries it."""

import re

from .messages import well_formed
from .tfidf import READ_CHARACTERS, clip

# A tag alone, as in "what does <div> do?", is something that the sender wrote.
_HTML = re.compile(r"\A\s*<(?:!doctype|html|body)|\A\s*<[a-z!].*</[a-z]\w*>\s*\Z", re.IGNORECASE | re.DOTALL)
_STYLED = re.compile(
    r"<(p|div|span|[biua]|em|strong|font)\b[^<>]*>[^<>\w]*\w[^<>]*</\1>|[\w.,?!]<br ?/?>|\S\s?</pre>",
    re.IGNORECASE,
)
_UNSEEN = ("head", "style", "script")
_BLOCKS = ("p", "div", "br", "li", "tr", "td", "blockquote", "pre", "h1", "h2", "h3", "h4")
# The starts of quoted mail that quotequail does not know: Zendesk's line, and those of Chinese and Japanese programs.
# A parcel has a 发件人 too, so a subject or a time of sending must follow.
_QUOTE_START = re.compile(
    r"^[> ]*(##-.*-##|-+ ?(原始邮件|原始郵件|回复的原邮件) ?-+|在.*写道[:：]$"
    r"|\*?(发件人|寄件者|差出人) ?[:：].*\n(.*\n){0,4}?[>* ]*(主\s?题|主旨|件名|发送时间) ?[:：])",
    re.MULTILINE,
)
_LINES_SEARCHED = 40


def written_text(message: str) -> str:
    """The sender's own words, clipped to what is read. A message that has none is returned as it came."""
    text = message
    if "<" in text and (_HTML.match(text) or _STYLED.search(text, 0, READ_CHARACTERS)):
        text = from_html(text)
    if "\n" in text:
        text = _without_quotes(text)
    return clip(text.strip() or message)


def from_html(markup: str, keep_links: bool = False) -> str:
    """The text of HTML, with a line for each block and "> " before quoted ones. A link's address may follow it."""
    from lxml import etree

    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True)
    if (page := etree.fromstring(well_formed(markup).encode(), parser)) is None:
        return ""
    etree.strip_elements(page, *_UNSEEN, with_tail=False)
    pieces, depths = [], {"blockquote": 0, "pre": 0}
    for event, element in etree.iterwalk(page, events=("start", "end")):
        if element.tag in depths:
            depths[element.tag] += 1 if event == "start" else -1
        new_line = "\n> " if depths["blockquote"] else "\n"
        if element.tag in _BLOCKS:
            pieces.append(new_line)
        if keep_links and (event, element.tag) == ("end", "a"):
            address = element.get("href", "").removeprefix("mailto:")
            is_shown = address.startswith("#") or address in "".join(element.itertext())
            pieces.append("" if is_shown else f" ({address})")
        text = (element.text if event == "start" else element.tail) or ""
        pieces.append(text.replace("\n", new_line) if depths["pre"] else re.sub(r"\s+", " ", text))
    return "\n".join(filter(None, map(str.strip, "".join(pieces).splitlines())))


def _without_quotes(mail: str) -> str:
    import quotequail

    lines = [line.strip() for line in mail.splitlines() if line.strip()]
    # The patterns are slow on long lines, and only the place of the quotation is wanted.
    start = "\n".join(line[:200] for line in lines[:_LINES_SEARCHED])
    quote = _QUOTE_START.search(start, 1)
    if quote:
        start = start[: quote.start() - 1]
        lines = lines[: start.count("\n") + 1]
    if (parts := quotequail.unwrap(start)) is not None:
        if above := parts.get("text_top"):
            lines = lines[: above.count("\n") + 1]
        elif below := parts.get("text_bottom"):
            lines = below.splitlines()
    if "--" in lines[1:]:  # a signature follows
        lines = lines[: lines.index("--", 1)]
    return "\n".join(line for line in lines if not line.startswith(">"))
