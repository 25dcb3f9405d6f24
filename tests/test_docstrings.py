"""Each public function's docstring gives its parameters and its result."""

import inspect
import re

import pytest

import matcher
import matcher.evaluation
import matcher.serve


def public_functions():
    """Each exported function, and each public method of an exported class, by its qualified name."""
    found = {}
    for module in (matcher, matcher.evaluation, matcher.serve):
        for name in module.__all__:
            exported = getattr(module, name)
            members = [exported]
            if inspect.isclass(exported):
                members = [getattr(exported, member) for member in vars(exported) if not member.startswith("_")]
            found |= {member.__qualname__: member for member in members if inspect.isroutine(member)}
    return found


FUNCTIONS = public_functions()


def section(docstring, title):
    """The indented lines under a heading such as "Args:", or "" if there is none."""
    match = re.search(rf"^{title}:\n((?:    .*\n?)+)", docstring, re.MULTILINE)
    return match[1] if match else ""


def documented_parameters(docstring):
    """One entry may name several, as in "columns, roles: …"."""
    entries = re.findall(r"^    (\w+(?:, \w+)*):", section(docstring, "Args"), re.MULTILINE)
    return {name for entry in entries for name in entry.split(", ")}


def docstring_of(name):
    """An async method such as `areply` may leave its parameters and its result to `reply`, if it names that."""
    function = FUNCTIONS[name]
    docstring, twin = inspect.getdoc(function) or "", function.__name__.removeprefix("a")
    if inspect.iscoroutinefunction(function) and not section(docstring, "Args") and f"`{twin}`" in docstring:
        return docstring_of(name.removesuffix(function.__name__) + twin)
    return docstring


def test_functions_methods_and_class_methods_are_found():
    assert {"evaluate", "create_app", "Matcher.load", "Matcher.rank", "Pool.areply"} <= FUNCTIONS.keys()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_docstring_names_each_parameter_and_no_other(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.keys() - {"self"}
    assert docstring_of(name)
    assert documented_parameters(docstring_of(name)) == parameters


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_docstring_gives_the_result_if_there_is_one(name):
    has_result = inspect.signature(FUNCTIONS[name]).return_annotation is not None
    assert bool(section(docstring_of(name), "Returns")) == has_result
