"""`matcher pool mask`, and the options by which a team has a say in masking."""

from contextlib import closing
from typing import Annotated

from typer import Option

from matcher.cli.opening import open_pool, showing_progress
from matcher.cli.options import DeviceName, DryRun, Model, PoolArgument, Where
from matcher.cli.output import plain, print_table
from matcher.runtime.errors import InputError
from matcher.runtime.masking import TeamRules
from matcher.runtime.pool.edit import remasking
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.scope import parse_where
from matcher.runtime.pool.store import open_store, reading

Keep = Annotated[
    list[str] | None, Option("--keep", metavar="WORDS", help="Never mask this; once for each. The pool remembers it")
]
Mask = Annotated[
    list[str] | None,
    Option("--mask", metavar="NAME=PATTERN", help="Mask this regular expression as {NAME}. The pool remembers it"),
]


def read_rules(keep: list[str] | None, mask: list[str] | None) -> TeamRules:
    patterns: dict[str, str] = {}
    for option in mask or ():
        name, equals, pattern = option.partition("=")
        if not equals:
            raise InputError(f"--mask takes NAME=PATTERN, such as 'member=M[0-9]{{6}}', not {option!r}")
        patterns[name] = f"(?:{patterns[name]})|(?:{pattern})" if name in patterns else pattern
    return TeamRules.read(keep, patterns)


def mask(
    location: PoolArgument,
    keep: Keep = None,
    patterns: Mask = None,
    forget: Annotated[
        list[str] | None, Option("--forget", metavar="RULE", help="Drop a word to keep, or the pattern of this name")
    ] = None,
    where: Where = None,
    dry_run: DryRun = False,
    model: Model = None,
    device: DeviceName = "auto",
) -> None:
    """Turn customers' details into placeholders, in all that a pool has stored of chats and feedback."""
    options = parse_where(where), read_rules(keep, patterns), forget or ()
    if dry_run:
        with closing(open_store(location, create=False)) as store, reading(store) as lookup:
            done = [remasking.plan(*part) for part in remasking.rules_by_tenant(lookup, *options)]
    else:
        with (
            open_pool(location, model, device) as pool,
            showing_progress(pool, "indexing"),
            backend_of(pool).writing("mask") as writer,
        ):
            done = remasking.remask(writer, *options)
    texts = [pair for one in done for pair in one.texts.items()]
    messages = [pair for one in done for pair in one.messages.items()]
    for title, rows in (("reply", texts), ("message", messages)):
        if dry_run and rows:
            print_table((title, "masked"), rows)
    rules = [f"--keep {phrase!r}" for one in done for phrase in one.rules.keep]
    rules += [f"--mask '{name}={pattern}'" for one in done for name, pattern in one.rules.mask.items()]
    if rules:
        print(plain(f"With {' '.join(dict.fromkeys(rules))}"))
    print(f"{'Would mask' if dry_run else 'Masked'} {len(texts):,} replies and {len(messages):,} messages.")
