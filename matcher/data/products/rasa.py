"""A Rasa project's FAQ: each intent's examples, with the response that it leads to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from matcher.data.fields.columns import by_name
from matcher.data.files.tally import Tally
from matcher.runtime.errors import InputError

SECTIONS = {"nlu", "responses", "rules", "stories"}
# [Berlin](city), [Berlin]{"entity": "city"} and [Berlin][{"entity": "city"}]
_ENTITY = re.compile(r"\[([^\[\]]+)\](\([^()]*\)|\{[^{}]*\}|\[\{[^\[\]]*\])")


def read_project(documents: Iterable[Mapping[str, Any]], tally: Tally) -> Iterator[tuple[str, Any]]:
    """Canned replies as our own JSON has them, each after its place. Raises `InputError` if half is missing."""
    examples: dict[str, list[str]] = defaultdict(list)
    responses: dict[str, Any] = {}
    actions: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for document in documents:
        for item in map(by_name, _part(document, "nlu", list)):
            if "intent" in item:  # others are synonyms, patterns and lookup tables
                examples[str(item["intent"])] += _examples(item.get("examples"))
        for name, wordings in _part(document, "responses", dict).items():
            if responses.setdefault(name, wordings) != wordings:
                raise InputError(f"two files give the response {name!r}; keep one")
        for rule in map(by_name, _part(document, "rules", list) + _part(document, "stories", list)):
            first, *others = [by_name(step) for step in _part(rule, "steps", list)] or [{}]
            if "intent" in first and others and not rule.get("condition"):
                actions[str(first["intent"])].add(_actions(others))
    if not examples or not responses:
        found, missing = ("responses", "nlu.yml") if responses else ("examples", "domain.yml")
        raise InputError(f"this has only Rasa's {found}; give the file with the rest, such as {missing}, along with it")

    questions: dict[str, list[str]] = defaultdict(list)
    for intent, texts in examples.items():
        taken = actions.get(intent) or {(f"utter_{intent}",)}
        (name, *more), *other_ways = taken
        if more or other_ways or name not in responses:
            tally.skip("with no one response")
        else:
            questions[name] += texts
    tally.left_out.update(["unasked response"] * len(responses.keys() - questions.keys()))
    for name, texts in questions.items():
        wordings = [by_name(wording) for wording in _part(responses, name, list)]
        plain = [one["text"] for one in wordings if one.get("text") and not {"condition", "channel"} & one.keys()]
        if plain:
            tally.left_out.update(["other wording"] * (len(wordings) - 1))
            yield (
                f"response {name!r}",
                {"id": name.removeprefix("utter_"), "text": str(plain[0]).strip(), "questions": texts},
            )
        else:
            tally.skip("with no plain text")


def _actions(steps: list[dict[str, Any]]) -> tuple[str, ...]:
    """What the bot does before the user speaks again."""
    names = []
    for step in steps:
        if "intent" in step or "or" in step:
            break
        names.append(str(step.get("action")))
    return tuple(names) or ("",)


def _examples(examples: object) -> list[str]:
    """From a block of lines that start with dashes, or from a list of objects with a text."""
    if isinstance(examples, list):
        texts = [by_name(example).get("text", example) for example in examples]
    else:
        texts = [line.strip().removeprefix("-") for line in str(examples or "").splitlines()]
    return [_ENTITY.sub(r"\1", str(text)).strip() for text in texts if str(text).strip()]


def _part(holder: Mapping[str, Any], key: str, kind: type) -> Any:
    value = holder.get(key) or kind()
    if not isinstance(value, kind):
        raise InputError(f"{key!r} must be {'a list' if kind is list else 'a mapping'}, as Rasa has it")
    return value
