"""FAQs as JSON: a list of intents, and schema.org's FAQPage."""

from collections.abc import Iterator, Mapping
from typing import Any

from matcher.data.fields.columns import by_name
from matcher.data.files.tally import Tally
from matcher.runtime.text.markup import from_html

Found = Iterator[tuple[str, Any]]  # canned replies as our own JSON has them, each after its place


def is_intent(value: object) -> bool:
    fields = by_name(value)
    return "patterns" in fields and isinstance(fields.get("responses"), list)


def read_intent(intent: Mapping[str, Any], place: str, tally: Tally) -> Found:
    """An intent's first response, with its patterns as questions."""
    fields = by_name(intent)
    if not fields["responses"] or fields["patterns"] in ([], [""]):
        tally.skip("without a question or a reply")
    elif fields.get("contextfilter"):
        tally.skip("only for a certain context")
    else:
        tally.left_out.update(["other wording"] * (len(fields["responses"]) - 1))
        name = fields.get("tag", fields.get("intent"))
        yield place, {"id": name, "text": fields["responses"][0], "questions": _listed(fields["patterns"])}


def faq_pages(value: object) -> list[dict[str, Any]]:
    """The FAQPage objects in a piece of JSON-LD."""
    nodes = [node for top in _listed(value) for node in _listed(by_name(top).get("graph", top))]
    return [node for node in map(by_name, nodes) if "faqpage" in str(node.get("type")).lower()]


def read_faq_page(page: Mapping[str, Any], tally: Tally) -> Found:
    """Each question's accepted answer, as plain text in which links keep their addresses."""
    for number, entity in enumerate(_listed(page.get("mainentity")), 1):
        question, place = by_name(entity), f"question {number:,}"
        answer = by_name(next(iter(_listed(question.get("acceptedanswer"))), None))
        asked, text = question.get("name") or question.get("text"), answer.get("text")
        if isinstance(asked, str) and isinstance(text, str):
            yield place, {"text": _plain(text), "questions": [_plain(asked)]}
        else:
            tally.reject(place, 'a question needs a "name", and an "acceptedAnswer" with a "text"')


def _plain(markup: str) -> str:
    return from_html(markup if "</" in markup else markup.replace("\n", "<br>"), keep_links=True)


def _listed(value: object) -> list[Any]:
    """JSON-LD may give one value in place of a list."""
    return value if isinstance(value, list) else [] if value is None else [value]
