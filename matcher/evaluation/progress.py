"""A progress bar on standard error, shown only on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

# The share that is done, or None if there is no set end; and a note.
Report = Callable[[float | None, str], None]


@contextmanager
def progress_bar(title: str, enabled: bool = True) -> Iterator[Report]:
    console = Console(stderr=True)
    columns = (
        TextColumn(title),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    shown = enabled and console.is_terminal
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=not shown) as progress:
        task = progress.add_task("", total=None)
        yield lambda share, note: progress.update(task, completed=share, total=share and 1, description=note)
