"""`python -m matcher.training.recipe DATA` makes every shipped weight. A second run continues the first."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from matcher.runtime.errors import MatcherError
from matcher.runtime.folder import STARTER
from matcher.training.recipe.corpora import PublicData
from matcher.training.recipe.plan import Plan
from matcher.training.recipe.steps import STEPS, run_recipe


def main(
    data: Annotated[Path, Argument(help="The folder of public data")],
    only: Annotated[list[str] | None, Option(help=f"Make only this model: {', '.join(STEPS)}")] = None,
    work: Annotated[Path, Option(help="Keeps checkpoints and the teachers' vectors")] = Path("build/recipe"),
    out: Annotated[
        Path, Option(help="Laid out as runtime/  [default: the package]", show_default=False)
    ] = STARTER.parent,
    written: Annotated[Path, Option(help="The repository's recipes folder")] = Path("recipes"),
    seed: int = 0,
    scale: Annotated[float, Option(min=1e-6, help="Multiplies the data and the steps, for a trial")] = 1.0,
    without: Annotated[str | None, Option(help="A subject of details/ that the tagger leaves out")] = None,
    device: str = "auto",
) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("matcher").setLevel(logging.INFO)
    try:
        run_recipe(Plan(PublicData(data), written, work, out, seed, scale, device, without), only or list(STEPS))
    except MatcherError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None


if __name__ == "__main__":
    typer.run(main)
