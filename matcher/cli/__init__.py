"""The command line. Each command parses, calls the library and prints."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import Annotated

import typer

from matcher.cli import bench, console, doctor, evaluate, pool, rank, reply, serve, train
from matcher.runtime.errors import MatcherError

_EXTRAS = dict.fromkeys(("torch", "onnx", "onnxscript", "safetensors"), "train") | {
    "transformers": "encoder",
    "gensim": "embeddings",
}

app = typer.Typer(
    help="Pick the best reply to a multi-turn conversation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(train.train, evaluate.evaluate, rank.rank, rank.explain, train.export),
    *(reply.reply, reply.chat, serve.serve, console.console, doctor.doctor, bench.bench),
):
    app.command()(command)
app.add_typer(pool.app, name="pool")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"matcher {metadata.version('reply-matcher')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version")] = False,
) -> None:
    pass


class _StandardError(logging.Handler):
    """Looks the stream up at each record, so that lines go above a progress bar and not through it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"{'warning: ' if record.levelno >= logging.WARNING else ''}{record.getMessage()}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("matcher")
    logger.handlers = [_StandardError()]
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)
    logging.getLogger("matcher.runtime").setLevel(logging.WARNING)
    try:
        app(arguments, prog_name="matcher")
    except MatcherError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        extra = _EXTRAS.get(package)
        if extra is None:
            raise
        _fail(f'this needs {error.name}, of the `{extra}` extra; in a checkout, run: pip install ".[{extra}]"')
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
