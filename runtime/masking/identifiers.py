"""Usernames, passwords and codes that have no shape, and are known only by what is said of them."""

import re
from collections.abc import Sequence

from .details import Detail, key_of
from .names import is_ordinary

_USERNAME = r"user ?(?:name|id)|screen ?name"
_ANSWER = r"security (?:question )?answer|maiden name"
_SECRET = rf"password|passcode|{_ANSWER}"
_LABELS = {
    "username": _USERNAME,
    "code": rf"id|account|{_SECRET}|ref(?:erence)?|(?:confirmation|booking|promo|account) (?:code|number)",
}
_STATED = {
    kind: re.compile(
        rf"\b({label})(?: is:?| will be|:| -| =)\s{{0,2}}[\"']?([^\s\"']{{2,64}}[^\s\"'.,;!?)])"
        r"(?=[\"'.,;!?)\n]|\s*$| and\b)",
        re.IGNORECASE,
    )
    for kind, label in _LABELS.items()
}
_STATED_AFTER = {
    kind: re.compile(rf"(?:^|[.,!] )([^\s,]{{4,64}}) is your (?:new |temporary )?({label})\b", re.IGNORECASE)
    for kind, label in _LABELS.items()
}
_ASKED = {kind: re.compile(rf"\b(?:{label})\b", re.IGNORECASE) for kind, label in _LABELS.items()}
_MAY_BE_A_WORD = re.compile(f"{_USERNAME}|{_SECRET}", re.IGNORECASE)
_ASKS_FOR_A_WORD = re.compile(rf"\b(?:{_ANSWER}|security question)\b", re.IGNORECASE)
_REMARK = re.compile(
    r".*(?:ed|ing|ly|ive|ble|known)|(?:re)?set|safe|secure|private|weak|strong|valid|taken|different|which"
)
_LEADS_ON = re.compile(r"(?: is:?|:|(?<=new password)\.?)\s*$")
_CAPITALS = re.compile(r"(?<![A-Z] )\b[A-Z]{5,20}\b(?! [A-Z]{2})")
_SHORTEST_ID = 8  # capitals; a customer's shorter ones are mostly stress
_LONE_TOKEN = re.compile(r"\s*([^\s,]{3,64}[^\s,.!?])\.?\s*")
_BOOKING = r"ref|reference|booking|reservation|confirmation|pnr|locator"
_SPEAKS_OF_A_CODE = re.compile(rf"\b(?:(?<!zip )code|coupon|voucher|promo|{_BOOKING})\b", re.IGNORECASE)
_LABELLED = re.compile(
    rf"\b(?:{_BOOKING}|code|id|order|number)(?: is)?[ :#]{{1,3}}(?-i:([A-Z]{{5,20}}))\b", re.IGNORECASE
)
_SHORT_ANSWER = 4  # words
_SPELLED_OUT = re.compile(r"\b[A-Z](?:-[A-Z]){3,30}\b")
_BRITISH_PLATE = re.compile(r"\b[A-Z]{2}\d\d [A-Z]{3}\b")
_PLATE = re.compile(r"\b(?![AI] )[A-Z\d]{1,4}(?:[ -][A-Z\d]{1,4}){1,2}\b")
_MIXED = re.compile(r"(?=.*\d)(?=.*[A-Z]{2}).{6}")
_SPEAKS_OF_A_PLATE = re.compile(r"\b(?:plates?|registration|reg|rego)\b", re.IGNORECASE)


def find_identifiers(text: str, agent_said: str, by_customer: bool) -> dict[str, str]:
    """Their kinds, by key: those that a text states, or that a customer gives alone after a question about one."""
    if not by_customer and _LEADS_ON.search(agent_said):  # "Your new password is:", and then the password
        text = f"{_LEADS_ON.sub('', agent_said)}: {text}"
    found: dict[str, str] = {}
    for kind, stated in _STATED.items():
        pairs = stated.findall(text) + [pair[::-1] for pair in _STATED_AFTER[kind].findall(text)]
        values = [value for label, value in pairs if _is_value(label, value, by_customer)]
        if by_customer:
            values += _answers(kind, text, agent_said)
        for value in values:
            if (key := key_of(value)) and not (key.isdigit() or is_ordinary(key) or re.search(r".@|\{", value)):
                found.setdefault(key, kind)
    return found


def issued_codes(text: str, before: Sequence[str]) -> list[Detail]:
    """Runs of capitals in an agent's message, where the talk is of a code."""
    runs = [run for run in _CAPITALS.finditer(text) if not is_ordinary(run[0])]
    if runs and any(map(_SPEAKS_OF_A_CODE.search, (text, *before))):
        return [Detail(*run.span(), "code", key_of(run[0])) for run in runs]
    return []


def spaced_codes(text: str, question: str) -> list[Detail]:
    """Number plates, and what is spelled out letter by letter."""
    plates = _PLATE if _SPEAKS_OF_A_PLATE.search(f"{question} {text}") else _BRITISH_PLATE
    runs = [run for run in plates.finditer(text) if _MIXED.match(run[0])]
    return [Detail(*run.span(), "code", key_of(run[0])) for run in (*runs, *_SPELLED_OUT.finditer(text))]


def _is_value(label: str, value: str, by_customer: bool) -> bool:
    """As against a remark, such as "your password is stored" or "your account is overdue"."""
    if not _is_plain_word(value):
        return True
    return bool(by_customer or _MAY_BE_A_WORD.fullmatch(label)) and not _REMARK.fullmatch(value.lower())


def _answers(kind: str, text: str, question: str) -> list[str]:
    values, lone = [], _LONE_TOKEN.fullmatch(text)
    if lone and _ASKED[kind].search(question) and not _is_plain_word(lone[1]):
        values.append(lone[1])
    if kind == "code" and lone and _ASKS_FOR_A_WORD.search(question):
        values.append(lone[1])
    if kind == "code" and _ASKED[kind].search(f"{question} {text}"):
        values += [run for run in _CAPITALS.findall(text) if len(run) >= _SHORTEST_ID]
    if kind == "code" and not text.isupper():
        is_answer = len(text.split()) <= _SHORT_ANSWER and _SPEAKS_OF_A_CODE.search(question)
        runs = (_CAPITALS if is_answer else _LABELLED).findall(text)
        values += [run for run in runs if not _REMARK.fullmatch(run.lower())]
    return values


def _is_plain_word(value: str) -> bool:
    word = value.strip("*-").replace("'", "").replace("-", "")
    return word.isalpha() and (word.islower() or word.istitle())
