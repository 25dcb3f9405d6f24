"""The table that Azure's QnA Maker and its successor, custom question answering, export."""

import json
from contextlib import suppress

from matcher.data.tables.table import Table
from matcher.runtime.errors import InputError

# Questions that customers typed and nobody has approved, and links between the rows.
UNUSED_COLUMNS = ("suggestedquestions", "prompts")


def fits(table: Table) -> bool:
    """Whether a table has its columns. Older exports end with the metadata, which is no JSON object as ours is."""
    if "answer" not in table.names or "metadata" not in table.names:
        return "qnaid" in table.names
    return not any(cell.startswith("{") for cell in table.sampled(table.names.index("metadata")))


def read_answer(cell: str) -> str:
    return cell.replace("\\r\\n", "\n").replace("\\n", "\n").strip()


def read_metadata(cell: str) -> dict[str, str]:
    """From `topic:bread|shop:north`, or from a JSON list of names and values. Raises `InputError` for anything else."""
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        return {pair["name"]: pair["value"] for pair in json.loads(cell)}
    pairs = [part.partition(":") for part in cell.split("|") if part.strip()]
    if cell.startswith(("{", "[")) or not all(key.strip() and colon for key, colon, _ in pairs):
        raise InputError('the metadata cell must be like team:billing|shop:north, or JSON like {"team": "billing"}')
    return {key.strip(): value.strip() for key, _, value in pairs}
