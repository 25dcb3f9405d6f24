"""`matcher reply` and `matcher chat`."""

import sys
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from matcher.cli.opening import open_pool
from matcher.cli.options import AsJson, DeviceName, MessageTexts, Model, PoolArgument, Strategy, Where, pairs
from matcher.cli.output import plain, print_json, print_table
from matcher.runtime.errors import InputError
from matcher.runtime.pool.scope import parse_where

MinProbability = Annotated[
    float | None, Option(help="Give no reply that is less likely  [default: the pool's threshold]")
]
ExcludeSent = Annotated[bool, Option("--exclude-sent", help="Leave out replies that the conversation already holds")]


def reply(
    location: PoolArgument,
    messages: MessageTexts = None,
    top_k: int = 3,
    min_probability: MinProbability = None,
    where: Where = None,
    exclude_ids: Annotated[list[str] | None, Option("--exclude-id", help="Leave out this reply")] = None,
    exclude_sent: ExcludeSent = False,
    prefix: Annotated[str | None, Option(help="Only replies that begin with this")] = None,
    values: Annotated[
        list[str] | None, Option("--value", metavar="NAME=TEXT", help="Fill the placeholder {NAME}")
    ] = None,
    allow_blanks: Annotated[bool, Option("--allow-blanks", help="Also give replies with an open placeholder")] = False,
    strategy: Strategy = "combined",
    model: Model = None,
    device: DeviceName = "auto",
    as_json: AsJson = False,
) -> None:
    """Reply to a conversation from a pool."""
    if not messages:
        raise InputError("give the conversation with -m, once for each message")
    with open_pool(location, model, device) as pool:
        results = pool.reply(
            messages,
            top_k=top_k,
            min_probability=min_probability,
            where=parse_where(where),
            exclude_ids=exclude_ids or (),
            exclude_sent=exclude_sent,
            prefix=prefix,
            values=pairs(values, "--value") or None,
            allow_blanks=allow_blanks,
            strategy=strategy,
        )
    if as_json:
        print_json({"results": results})
    elif results:
        rows = ((r.id, r.probability, r.text, r.matched or "") for r in results)
        print_table(("id", "probability", "reply", "matched"), rows)
    else:
        print("No reply fits.")


def chat(
    location: PoolArgument,
    min_probability: MinProbability = None,
    where: Where = None,
    exclude_sent: ExcludeSent = False,
    model: Model = None,
    device: DeviceName = "auto",
) -> None:
    """Talk with a pool. /new starts again, and /quit or Ctrl-D ends."""
    messages: list[dict[str, str]] = []
    with open_pool(location, model, device) as pool, suppress(EOFError, KeyboardInterrupt):
        while (text := input("you: " if sys.stdin.isatty() else "").strip()) != "/quit":
            if text == "/new":
                messages = []
            elif text:
                if not sys.stdin.isatty():
                    print(f"you: {plain(text)}")
                messages.append({"role": "user", "content": text})
                options: dict[str, Any] = {"where": parse_where(where), "exclude_sent": exclude_sent}
                results = pool.reply(messages, top_k=1, min_probability=min_probability, **options)
                messages += [{"role": "assistant", "content": best.text} for best in results]
                print(
                    f"bot: {plain(results[0].text)} ({results[0].probability:.0%})"
                    if results
                    else "bot: (no reply fits)"
                )
