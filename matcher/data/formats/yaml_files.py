"""YAML, of which only Rasa's is read."""

import re
from collections.abc import Iterator
from typing import Any

from matcher.data.fields.columns import by_name
from matcher.data.files.streams import YAML_SUFFIXES, OpenFile
from matcher.data.formats.json_records import read_items
from matcher.data.products import rasa
from matcher.data.records import Item
from matcher.runtime.errors import InputError

_MAX_DEPTH = 50
_SECTION = re.compile(r"(nlu|responses):\s*\n\s*(- intent|utter_\S+):")


def fits(file: OpenFile) -> bool:
    if file.suffix in YAML_SUFFIXES:
        return True
    is_open = file.suffix in ("", ".txt") and not file.layout.format and not file.first_line.startswith(("{", "["))
    return is_open and bool(_SECTION.search("".join(line.text[:200] for line in file.head)))


def read(file: OpenFile) -> Iterator[Item]:
    """The replies of this file and its companions. Raises `InputError` if one of them is not Rasa's."""
    documents = _load(file)
    for companion in file.companions:
        with companion.open(file.wanted) as other:
            documents += _load(other)
        file.tally.notes.append(f"read together with {companion.name}")
    file.tally.form = "Rasa's YAML"
    try:
        replies = list(rasa.read_project(documents, file.tally))
    except InputError as error:
        file.tally.fail("", error)
    if not replies:
        file.tally.fail("", "no intent leads to a response, by a rule or by a name such as utter_<intent>")
    return read_items(replies, file.wanted, file.layout, file.tally)


def _load(file: OpenFile) -> list[dict[str, Any]]:
    import yaml

    # The base loader leaves every value a string, so that an example such as "no" does not become false.
    class Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                file.tally.fail(f"line {node.start_mark.line + 1:,}", "a key is given twice below this; keep one")
            return mapping

    text, depth = file.document(), 0
    try:
        for event in yaml.parse(text, Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH or isinstance(event, yaml.AliasEvent):  # either can make a small file endless
                file.tally.fail("", f"YAML with aliases, or nested over {_MAX_DEPTH} deep, is not read; write it out")
        documents = [by_name(document) for document in yaml.load_all(text, Loader) if document]
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        file.tally.fail(f"line {mark.line + 1:,}" if mark else "", f"this is not valid YAML ({problem})")
    keys = [key for document in documents for key in document]
    if rasa.SECTIONS.isdisjoint(keys):
        found = f"the keys {', '.join(keys[:10])}" if keys else "no keys at its top"
        file.tally.fail(
            "", f"this YAML has {found}, and only Rasa's is read, with nlu and responses; give a table or JSON"
        )
    return documents
