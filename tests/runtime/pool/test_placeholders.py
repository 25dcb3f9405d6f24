"""Templates in our syntax and in help desks': filled, or held back, and never sent raw."""

import pytest

from matcher.runtime.pool.placeholders import Filling

NAMED = {
    "{name}": "name",
    "{first name}": "first name",
    "{{ name }}": "name",
    "{{{name}}}": "name",
    "{{contact.first_name}}": "contact.first_name",
    "{{Order Number}}": "Order Number",
    "{{ name | capitalize }}": "name",
    "{%customer.firstName%}": "customer.firstName",
}
WITH_FALLBACK = [
    "{name|there}",
    '{{ name | default: "there" }}',
    "{{ name|default('there') }}",
    '{{name | fallback:"there"}}',
    "{{name || 'there'}}",
    "{%name,fallback=there%}",
]


def filled(text, values=None, allow_blanks=False, is_canned=True):
    return Filling.read(values, allow_blanks).fill(text, "", is_canned)


@pytest.mark.parametrize(("written", "name"), NAMED.items())
def test_a_placeholder_is_filled_or_holds_its_reply_back(written, name):
    text = f"Hi {written}!"
    assert filled(text) is None and filled(text, {"other": "x"}) is None
    assert filled(text, {name: "{Ana}"}) == ("Hi {Ana}!", ())
    assert filled(text, allow_blanks=True) == (f"Hi {{{name}}}!", (name,))


@pytest.mark.parametrize("written", WITH_FALLBACK)
def test_a_fallback_stands_in_for_a_missing_value(written):
    assert [filled(f"Hi {written}!", values).text for values in (None, {"name": "Ana"})] == ["Hi there!", "Hi Ana!"]


def test_logic_is_never_sent():
    assert filled("{% if vip %}Welcome back{% endif %}", {"vip": "yes"}) is None


@pytest.mark.parametrize("text", ['Send {"a": {"b": 1}}', "Choose from {1, 2}", "{}", ":-{ sorry }"])
def test_other_braces_are_text(text):
    assert filled(text) == (text, ())


def test_a_placeholder_can_be_written_as_text_and_an_agents_braces_are_text():
    assert filled('Call /orders/{{"{id}"}}', {"id": "7"}).text == "Call /orders/{id}"
    assert filled("Type ${HOME} or {{ x }}", is_canned=False).text == "Type ${HOME} or {{ x }}"
