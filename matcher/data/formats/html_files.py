"""Web pages, of which only the FAQPage data for search engines is read."""

import json
import re
from collections.abc import Iterator

from matcher.data.files.streams import OpenFile
from matcher.data.formats.json_records import read_items
from matcher.data.products import faqs
from matcher.data.records import Item
from matcher.runtime.pool.entries import NewReply

_PAGE = re.compile(r"\s*<(!doctype html|html|head|script)", re.IGNORECASE)


def fits(file: OpenFile) -> bool:
    is_page = file.suffix in (".html", ".htm") or (not file.layout.format and _PAGE.match(file.first_line))
    return bool(is_page) and NewReply in file.wanted


def read(file: OpenFile) -> Iterator[Item]:
    """The page's questions and answers. Raises `InputError` if it has no such data."""
    from lxml import etree

    page = etree.fromstring(file.document().encode(), etree.HTMLParser(encoding="utf-8", huge_tree=True))
    found = []
    for script in () if page is None else page.iter("script"):
        if "ld+json" in script.get("type", "").lower() and "faqpage" in (script.text or "").lower():
            try:
                found += faqs.faq_pages(json.loads(script.text, strict=False))
            except (ValueError, RecursionError):
                file.tally.fail(f"line {script.sourceline:,}", "the FAQPage data is not valid JSON")
    if not found:
        file.tally.fail("", "this is HTML without FAQPage data, so in no known format; save it as Markdown or a table")
    file.tally.form = "a page's FAQPage data"
    replies = (reply for faq in found for reply in faqs.read_faq_page(faq, file.tally))
    return read_items(replies, file.wanted, file.layout, file.tally)
