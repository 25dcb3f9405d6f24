"""FAQs in the forms that teams keep them in, and the refusal of those that are not read."""

import json

import pytest

from matcher import InputError
from matcher.data.layout import Layout
from matcher.data.records import Group
from matcher.data.replies import read_contents
from matcher.data.sources import Source
from matcher.runtime.pool.entries import NewReply
from matcher.runtime.text.chats import Chat

OPEN, AT_NINE, PARK, BEHIND = "When do you open?", "At nine.", "Can I park?", "Yes, behind the shop."
PAIRS = [(OPEN, AT_NINE), (PARK, BEHIND)]
NLU = """version: "3.1"
nlu:
- intent: faq/hours
  examples: |
    - When do you [open](event)?
- synonym: car
  examples: |
    - auto
- intent: parking
  examples:
  - text: |
      Can I [park]{"entity": "event"}?
- intent: order_bread
  examples: |
    - A loaf, please
"""
DOMAIN = f"""responses:
  utter_faq/hours:
  - text: Come at eight.
    condition:
    - {{type: slot, name: vip, value: true}}
  - text: {AT_NINE}
  utter_where_to_park:
  - text: "{BEHIND}"
  utter_default:
  - text: Sorry?
rules:
- rule: parking
  steps:
  - intent: parking
  - action: utter_where_to_park
"""
PAGE = {
    "@context": "https://schema.org",
    "@type": "FAQPage",
    "mainEntity": [
        {"@type": "Question", "name": question, "acceptedAnswer": {"@type": "Answer", "text": f"<p>{answer}</p>"}}
        for question, answer in PAIRS
    ],
}
INTENTS = [
    {"tag": f"t{len(answer)}", "patterns": [question], "responses": [answer, "Hm."]} for question, answer in PAIRS
]


def written(pattern, title=""):
    return title + "".join(pattern.format(question, answer) for question, answer in PAIRS)


FAQS = {
    "headings.md": written("## {}\n\n{}\n\n"),
    "titled.md": written("### 1. *{}* {{#anchor}}\n{}\n\n---\n", "---\ntitle: FAQ\n---\n# Bakery\n\nWelcome.\n\n"),
    "title_on_their_level.md": written("# {}\n{}\n", "# Bakery\nWelcome.\n"),
    "contents.md": written("## {}\n{}\n\n[Top](#top)\n", "## Contents\n- [When](#when)\n- [Park](#park)\n"),
    "underlined.md": written("{}\n-----\n\n{}\n<!-- ask Ben\n\n## Why? -->\n\n"),
    "ruled.md": written("## {}\n{}\n---\n"),
    "typed.md": f"##\xa0{OPEN}\n{AT_NINE}\n##{PARK}\n{BEHIND}",
    "bold.md": written("**{}**\n{}\n\n", "# Bakery\n\n"),
    "labelled.md": written("**Q: {}**\n\n**A:** {}\n\n"),
    "labelled_headings.md": written("## Q: {}\nA: {}\n\n"),
    "folded.md": written("<details>\n<summary><b>{}</b></summary>\n\n{}\n\n</details>\n"),
    "headings.txt": written("## {}\n{}\n"),
    "lines.txt": written("Q: {}\nA: {}\n"),
    "spelled_out": written("QUESTION 1: {}\n\nanswer:\n{}\n\nOpening hours\n\n", "Our FAQ, in short\n\n")[:-16],
    "one_line.txt": written("q. {} a: {}\n"),
    "rasa.yml": NLU + DOMAIN,
    "intents.json": json.dumps(
        {"version": 1, "intents": [*INTENTS, {"patterns": [], "responses": ["Sorry?"]}]}, indent=1
    ),
    "page.json": json.dumps(PAGE),
    "graph.jsonld": json.dumps({"@graph": [{"@type": "WebSite", "name": "Bakery"}, PAGE]}),
    "page.html": f'<!doctype html><p>Hi</p><script type="application/ld+json">{json.dumps([PAGE])}</script>',
    "qna.tsv": written("{}\t{}\tEditorial\t[]\n", "Question\tAnswer\t\tMetadata\n").replace("Editorial", ""),
}
SAVED = {
    "plain": lambda text: text,
    "by Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "below empty lines": lambda text: f"\n\n{text}\n\n",
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", FAQS)
def test_each_form_gives_the_same_replies(for_pool, name, saved):
    replies = for_pool(SAVED[saved](FAQS[name]), name).replies
    assert [(reply.questions, reply.text, reply.metadata) for reply in replies] == [((q,), a, {}) for q, a in PAIRS]


def test_an_answer_keeps_its_markdown_and_its_section(for_pool):
    answer = "Run [this][tool]:\n\n```sh\n# Really?\nreset\n```\n\n### Afterwards\n\n- Wait.\n- Sign in."
    text = (
        f"# Account\n## I am locked out?\n{answer}\n# Shop\n## I lost my bag\nAsk us.\n\n[tool]: https://example.org\n"
    )
    assert [(reply.text, reply.metadata) for reply in for_pool(text, "a.md").replies] == [
        (f"{answer}\n\n[tool]: https://example.org", {"section": "Account"}),
        ("Ask us.", {"section": "Shop"}),
    ]


def test_a_link_in_a_pages_answer_keeps_its_address(for_pool):
    answer = {"text": '<p>See <a href="https://example.org/map">the map</a>.</p><ul><li>Bus &amp; tram</li></ul>'}
    page = PAGE | {"mainEntity": {"name": PARK, "acceptedAnswer": answer}}
    assert for_pool(json.dumps(page), "a.json").replies[0].text == "See the map (https://example.org/map).\nBus & tram"


def test_rasas_files_are_read_together_and_what_is_left_out_is_said(save, said):
    replies = read_contents([save(DOMAIN, "domain.yml"), save(NLU, "nlu.yml")], Layout()).replies
    assert [(reply.id, reply.text) for reply in replies] == [("faq/hours", AT_NINE), ("where_to_park", BEHIND)]
    assert "skipped 1 (1 with no one response); left out 1 unasked response; left out 1 other wording" in said()[0]


def test_qna_makers_table(for_pool, said):
    header = "Question\tAnswer\tSource\tMetadata\tSuggestedQuestions\tIsContextOnly\tPrompts\tQnaId\n"
    rows = [
        f'{question}\tRye.\\n\\nAnd spelt.\tfaq\ttopic:bread|shop:north\t["I am Ana"]\tFalse\t[]\t1\n'
        for question in "AB"
    ]
    (reply,) = for_pool(header + "".join(rows) + "More?\tOats.\tfaq\t\t[]\tTrue\t[]\t2\n", "a.tsv").replies
    assert (reply.text, reply.questions) == ("Rye.\n\nAnd spelt.", ("A", "B"))
    assert reply.metadata == {
        "Source": "faq",
        "topic": "bread",
        "shop": "north",
        "IsContextOnly": "False",
        "QnaId": "1",
    }
    assert "1 not approved" in said()[0]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.yml", "services:\n  web:\n    image: shop\n", "has the keys services, and only Rasa's is read"),
        ("a.yaml", "- q: When?\n  a: At nine.\n", "no keys at its top"),
        ("nlu.yml", NLU, "only Rasa's examples; give the file with the rest"),
        ("a.yml", NLU + DOMAIN + DOMAIN, "a key is given twice"),
        ("a.yml", "nlu: &a [x]\nresponses: [*a, *a]\n", "aliases"),
        ("a.yml", "nlu: " + "[" * 60, "nested over 50"),
        ("a.yml", "nlu:\n- intent: a\n  examples: 'b\n", "line 4: this is not valid YAML"),
        ("a.txt", "faq:\n- title: When\n  body: At nine\n", "nested keys, as YAML has; .*--format txt"),
        ("a.qna", "# ? When do you open\n```\nAt nine.\n```\n", "no known format .*starts with '# \\? When"),
        ("a.md", "# ? When do you open\n```\nAt nine.\n```\n", r"\.qna file"),
        ("nlu.md", "## intent:hours\n- When?\n## intent:park\n- Where?\n", "Rasa 1"),
        ("a.md", "Hello.\n\nGoodbye.\n", "has no questions"),
        ("a.md", "# Replies\n- Hello.\n- Goodbye.\n", "only the heading 'Replies'"),
        ("a.md", "## When?\n## Where?\nHere.\n", "line 1: the question 'When.' has no answer"),
        ("a.md", "## Customer\nMy card is 4821\n## Agent\nThanks\n", "transcript"),
        ("a.md", "## Chat 1\nUser: My card is 4821\nAgent: Thanks\n## Chat 2\nUser: Hi\nAgent: Hello", "transcript"),
        ("a.txt", "Q: When?\nA: At nine.\nQ: Where?\n", "line 3: the question 'Where.' has no answer"),
        ("a.txt", written("{}\n{}\n\n"), "questions above their answers"),
        ("a.txt", written("{}\t{}\n"), "header is missing"),
        ("a.csv", written('{},"{}"\n') + "Hi,Hello\n", "line 1: the header is missing"),
        ("a.csv", "hours,nine to five\nparking,behind the shop\n", "add a header if that is missing"),
        ("a.txt", "<faq>\n<q>When?</q>\n</faq>\n", "no known format"),
        ("a.rst", "Hours\n=====\nAt nine.\n", "no known format"),
        ("replies", "Hello.\nGoodbye.\n", "if each line is a reply, add --format txt"),
        ("a.json", '{"faq": {"When?": "At nine."}, "version": 2}', "keys .*faq.* is in no known layout"),
        ("a.json", json.dumps(PAGE | {"mainEntity": [{"name": OPEN}]}), "question 1: .*acceptedAnswer"),
    ],
)
def test_what_would_be_misread_is_refused_with_its_cause(for_pool, name, content, cause):
    with pytest.raises(InputError, match=cause):
        for_pool(content, name)


@pytest.mark.parametrize("name", ["headings.md", "lines.txt", "rasa.yml", "intents.json", "page.html"])
def test_training_reads_them_too(save, name):
    assert [reply.text for reply in Source(save(FAQS[name], name)).read(Chat, Group, NewReply)] == [AT_NINE, BEHIND]


def test_the_format_can_be_named(for_pool):
    assert len(for_pool(written("{}\n{}\n\n"), "a.md", format="txt").replies) == 4
    assert [reply.questions for reply in for_pool("# Hours\nNine\n# Parking\nYes", "a", format="md").replies] == [
        ("Hours",),
        ("Parking",),
    ]
