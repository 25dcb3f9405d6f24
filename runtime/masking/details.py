"""The shapes of a customer's details: e-mail addresses, links, street addresses, numbers and codes.

They are found by shape alone and not validated, since a mistyped phone or card number gives away nearly as much.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Detail(NamedTuple):
    start: int
    end: int
    kind: str  # the placeholder's name
    key: str  # the same however the detail is spaced or capitalised


# `\b` would not do, since Chinese and Japanese put no space around a number.
_START, _END = r"(?<![A-Za-z0-9À-ɏ_])", r"(?![A-Za-z0-9À-ɏ_])"
_STREET = r"street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln|terrace|parkway|pkwy|highway|hwy|crescent|plaza"
_PERHAPS_A_STREET = r"(?:drive|dr|court|ct|place|pl|way|square|circle|close|gardens|trail)"  # "2 tickets in place"
_SELDOM_A_STREET = r"(?:grove|hill|mews|row|walk|park|green|view|rise|quay|wharf|wynd|brae|loop|alley|pike)"
_FLAT = r"(?:apt|apartment|suite|unit|flat|#)\.? ?#?"
_NOT_A_STREET = (
    r"(?:an?|the|to|of|on|in|at|by|for|per|and|or|is|my|your|one|we|i|you|[ap]m|min\w*|hours?|days?|miles?)\b"
)
_STREET_NAME = rf"(?:(?!{_NOT_A_STREET})(?:(?:[nsew]|st)\.|\d{{1,3}}[a-z]{{2}}|[^\W\d][\w']{{0,20}}) {{1,2}}){{1,4}}"
_LETTERED_POSTCODE = (
    r"[a-z]{1,2}\d[a-z\d]? \d(?!(?-i:[ap]m|st|nd|rd|th|hr|lb|ft|k[gm]|[cm]m|[gmt]b))[a-z]{2}|[a-z]\d[a-z] \d[a-z]\d"
)
_POSTCODE = rf"\d{{5}}(?:-\d{{4}})?|{_LETTERED_POSTCODE}|(?-i:[A-Z]{{1,2}}\d[A-Z\d]?\d[A-Z]{{2}}|(?:[A-Z]\d){{3}})"
_TOWN = r"(?-i:[A-Z][a-z]{2,20})"
_ADDRESS = (
    rf"(?:{_FLAT}\d\w{{0,3}},? )?"
    rf"(?:\d{{1,5}}[a-z]?,? {{1,2}}(?:{_STREET_NAME}|(?-i:The (?=[A-Z])))"
    rf"(?:{_STREET}|(?-i:(?=[A-Z]))(?:{_PERHAPS_A_STREET}|{_SELDOM_A_STREET}))\b"
    rf"|(?<=\b(?:to|at|is) )\d{{1,2}}[a-z]? {_STREET_NAME}(?:close|drive|court|gardens|grove|mews)\b"
    rf"|\d{{3,5}} {_STREET_NAME}{_PERHAPS_A_STREET}\b"
    r"|p\.? ?o\.? box \d{1,6}"
    r"|\d{1,4},? (?:rue|avenue|boulevard) (?:[\w'-]{1,20} ){0,2}(?-i:[A-Z][\w-]{1,20})"
    r"|(?:calle|avenida|rua) (?:[^\W\d]{1,20},? ){1,3}\d{1,4}"
    r"|[^\W\d]{2,25}(?:straße|strasse|str\.|weg|gasse|platz|straat) \d{1,4}[a-z]?)"
    rf"(?:\.?,? ?{_FLAT}\w{{1,5}})?"
    rf"(?:\.?(?:[,\s]{{1,3}}[^\W\d]{{2,20}}){{0,4}}[,\s]{{1,3}}(?:{_POSTCODE})"
    rf"|,\s{{0,2}}{_TOWN}(?: {_TOWN})?(?:,? (?-i:[A-Z]{{2}}))?(?=[.,;!?\n]|$))?"
)
_SHAPES = re.compile(
    rf"""(?P<link>(?:https?://|{_START}(?:www\.|(?<![.@-])(?:[a-z\d-]{{2,63}}\.){{1,4}}[a-z]{{2,12}}/))[!#-;=?-~]*[\w/=#])"""
    rf"|{_START}(?:(?P<email>[A-Za-z0-9À-ɏ_][A-Za-z0-9À-ɏ_.+'%-]{{0,63}}"
    r"(?:@[a-z0-9À-ɏ-]{1,63}(?:\.[a-z0-9-]{1,63}){0,8}|(?: dot \w{1,30}){0,3} at \w{1,30}(?: dot [a-z]{2,9}){1,3}))"
    r"|(?P<username>@[a-z_]\w{1,30})"
    rf"|(?P<address>{_ADDRESS}|{_TOWN}(?: {_TOWN})?, (?-i:[A-Z]{{2}}),? \d{{5}})"
    r"|(?P<iban>(?-i:[A-Z]{2}\d\d(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{1,3})?))"
    rf"|(?P<postcode>{_LETTERED_POSTCODE})"
    r"|(?P<digits>[+(]{0,2}\d{1,40}"
    r"(?:(?: - (?=\d{3,4}(?!\d))| (?!\d\d?:\d\d)|[./-]|\) ?-?| ?\(|:(?=\d\d)|,(?=\d{3}))\d{1,12}){0,9})"
    r"(?![_-][a-z]{1,9}\d)"
    r"|(?P<code>(?=[a-z._-]{0,40}\d)[a-z0-9]{1,200}(?:[._-][a-z0-9]{1,64}){0,9})"
    rf"){_END}",
    re.IGNORECASE,
)
_HAS_A_SHAPE = re.compile(r"[\d@/]|www\.| dot ", re.IGNORECASE)
_DATE = re.compile(r"\d{1,2}([./-])\d{1,2}\1(?:\d\d){1,2}|\d{4}([./-])\d{1,2}\2\d{1,2}")
_QUANTITY = re.compile(
    r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d{1,6}\.\d{1,2}|\d{1,4}[-/]\d{1,2}|\d{1,3}0 ?[-/] ?\d{1,3}0|.*:.*"
)
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/](?:19|20)\d\d)?")
_CURRENCY = r"usd|eur|gbp|chf|sek|nok|dkk|kr|pln|zł|czk|inr|aud|cad|nzd|jpy|cny|rmb|zar|brl|mxn|aed"
_PRICE_BEFORE = re.compile(rf"(?:[$€£¥₹]|\b(?:{_CURRENCY}|rs\.?|costs?|price is|total is)) ?$", re.IGNORECASE)
_UNITS = (
    rf"[$€£¥₹%元円年]|(?:{_CURRENCY}|dollars?|bucks|euros?|pounds|rupees|yen|credits|points|"
    r"miles|km|mi|kg|lbs?|[kmgt]b|mah|[kmg]?hz|mbps|ml|mm|cm|ft|sq|"
    r"hours?|hrs?|mins?|minutes?|days?|weeks?|months?|years?|[ap]m|st|nd|rd|th|s|p|k|bit)\b"
)
_UNIT_AFTER = re.compile(rf" ?(?:{_UNITS})", re.IGNORECASE)
# Such as 24hrs, 9am-5pm, 30-day, 1920x1080, COVID-19 and v2.1.3.
_WORDLIKE = re.compile(
    rf"(?:[\d.]{{1,6}}(?:{_UNITS})?-?){{1,2}}|(?:\d{{1,3}}[.-])+[a-z.-]+|\d+x\d+|"
    r"covid.*|v?\d+(?:\.\d+)+",
    re.IGNORECASE,
)
_NAMES_A_THING = re.compile(
    r"\b(?:form|model|error|version|flight|rule|section|port)(?: code| number| no\.?)?[ :#]*$", re.IGNORECASE
)
_SECRET = r"pin|cvv|cvc|ending (?:in|with)|ends (?:in|with)|last (?:4|four)|zip|post(?:al)? ?code|passcode"
_SHORT_NUMBER_CUE = re.compile(
    rf"(?:\b(?:{_SECRET})\b\D{{0,20}}|"
    r"\b(?:order|account|ticket|case|booking|invoice|id|number|no)\.?(?: is)?[ :#]*|#)$",
    re.IGNORECASE,
)
_ASKS_FOR_A_SECRET = re.compile(rf"\b(?:{_SECRET})\b", re.IGNORECASE)
_BIRTH = re.compile(r"\b(?:birth|born|dob\b|d\.o\.b)", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_SPELLED_DATE = re.compile(
    rf"\b(?:\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}|{_MONTH} \d\d?(?:st|nd|rd|th)?),? (?:\d\d|')?\d\d\b(?!:)",
    re.IGNORECASE,
)
_PHONE_CUE = re.compile(r"phone|call|mobile|cell|\btel\b|text|reach|\bring\b|my number|电话|手机", re.IGNORECASE)
_USERNAME_CUE = re.compile(r"user ?(?:name|id)|login|handle", re.IGNORECASE)
_CONTEXT = 40  # characters before a shape that say what it is
_SHORTEST_CODE = 5
_LONGEST_AMOUNT = 9  # digits; a longer number is a detail, whatever stands beside it


def find_details(text: str, question: str = "", about_birth: bool = False) -> list[Detail]:
    """What may be a detail in a text, from left to right. `question` is what the text answers, if anything.

    A date is one only in a chat that is `about_birth`.
    """
    if not _HAS_A_SHAPE.search(text):
        return []
    found = list(_find_shapes(text, question))
    found += [Detail(*date.span(), "date", key_of(date[0])) for date in _SPELLED_DATE.finditer(text)]
    return sorted(detail for detail in found if detail.kind != "date" or about_birth)


def speaks_of_birth(text: str) -> bool:
    return bool(_BIRTH.search(text))


def key_of(text: str) -> str:
    """Letters and digits alone. A phone number keeps its last nine digits, which its spellings share."""
    key = "".join(filter(str.isalnum, text)).casefold()
    return key[-9:] if key.isdigit() else key


def _find_shapes(text: str, question: str) -> Iterator[Detail]:
    asked_for_secret = bool(_ASKS_FOR_A_SECRET.search(question))
    for shape in _SHAPES.finditer(text):
        start, end = shape.span()
        before, kind = text[max(0, start - _CONTEXT) : start], shape.lastgroup
        is_long = kind == "digits" and sum(map(str.isdigit, shape[0])) > _LONGEST_AMOUNT
        if kind in ("digits", "code") and not is_long and _NAMES_A_THING.search(before):
            continue
        if kind == "digits":
            is_amount = not is_long and (_PRICE_BEFORE.search(before) or _UNIT_AFTER.match(text, end))
            kind = None if is_amount else _kind_of_digits(shape[0], before, question, asked_for_secret)
            if shape[0].count("(") > shape[0].count(")"):
                start += shape[0].startswith("(")
        elif kind == "code":
            kind = _kind_of_code(shape[0], before or question)
        elif kind in ("iban", "postcode"):
            kind = "number" if kind == "iban" else "address"
        if kind:
            yield Detail(start, end, kind, key_of(shape[0]))


def _kind_of_digits(shape: str, before: str, question: str, asked_for_secret: bool) -> str | None:
    shape = shape.lstrip("(")
    digits = sum(map(str.isdigit, shape))
    if _DATE.match(shape):
        return "date"
    if _QUANTITY.fullmatch(shape):
        return None
    if digits < _SHORTEST_CODE or _YEAR.fullmatch(shape):
        is_cued = asked_for_secret or _SHORT_NUMBER_CUE.search(before)
        is_long_enough = digits == 4 and not _YEAR.fullmatch(shape) and not shape.endswith("00")
        return "number" if shape.isdigit() and digits >= 3 and (is_cued or is_long_enough) else None
    if digits < 7:
        return "number" if shape.isdigit() or _SHORT_NUMBER_CUE.search(before) else None
    if digits >= 14 or (digits >= 12 and "card" in before.lower()):
        return "card" if "card" in (before + question).lower() or _passes_luhn(shape) else "number"
    is_spaced = not shape.isdigit() and not _SHORT_NUMBER_CUE.search(before) and digits >= 10
    return "phone" if is_spaced or shape[0] == "+" or _PHONE_CUE.search(before or question) else "number"


def _kind_of_code(shape: str, before: str) -> str | None:
    if len(shape) < _SHORTEST_CODE or _WORDLIKE.fullmatch(shape):
        return None
    return "username" if _USERNAME_CUE.search(before) and not shape.isupper() else "code"


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
