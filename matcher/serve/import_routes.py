"""Bringing a file into the pool, after a preview."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response

from matcher.data.files.streams import DataFile
from matcher.data.files.tally import ChoiceNeededError, Tally
from matcher.data.layout import Layout
from matcher.data.replies import read_contents
from matcher.runtime.errors import InputError
from matcher.runtime.pool.edit import imports
from matcher.runtime.pool.edit.contents import Contents
from matcher.runtime.pool.edit.import_preview import preview_import
from matcher.runtime.pool.edit.rewordings import with_stored_ids
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.store.work import Progress
from matcher.serve.long_work import LONGEST_WORK, answer_in_time
from matcher.serve.pool_routes import Where
from matcher.serve.responses import answer
from matcher.serve.service import IMPORT_ROUTE, Service

Pairs = Annotated[list[str] | None, Query(description="NAME=VALUE, as the option of `matcher pool add`")]
_FILE = {"schema": {"type": "string", "format": "binary"}, "example": "question,answer\nDo you wrap gifts?,For free.\n"}


def add_import_route(app: FastAPI, service: Service) -> None:
    @app.post(IMPORT_ROUTE, tags=["Replies"], openapi_extra={"requestBody": {"content": {"text/plain": _FILE}}})
    async def import_file(
        request: Request,
        where: Where,
        name: Annotated[str, Query(min_length=1, max_length=255, description="The file's name")] = "file",
        confirm: Annotated[bool, Query(description="Store it. Otherwise this only shows what would change")] = False,
        force: Annotated[bool, Query(description="Go ahead in spite of `conflicts`")] = False,
        revision: Annotated[int | None, Query(ge=0, description="The preview's, so that no later edit is lost")] = None,
        column: Pairs = None,
        role: Pairs = None,
        date_order: Literal["dmy", "mdy"] | None = None,
        encoding: str | None = None,
        format: str | None = None,
        skip_bad_rows: bool = False,
    ) -> Response:
        """The body is any file that `matcher pool add` reads."""
        content = await request.body()
        layout = Layout(_read_pairs(column), _read_pairs(role), date_order, encoding, skip_bad_rows, (), format)
        options = imports.Loading(where, from_file=True, force=force, previewed_at=revision)

        async def work(progress: Progress) -> Response:
            contents, tally = await service.surveys.run(
                lambda pool: _read(pool, name, content, layout, where), seconds=LONGEST_WORK
            )
            if isinstance(contents, InputError):
                cause = tally.bad_rows[0][1] if tally.errors and not tally.used else contents  # if every row is bad
                return answer({"message": str(contents)[:1000], "file": _understood(tally)} | _fault(cause), 422)
            step = _store if confirm else _preview
            outcome = await service.edits.run(
                lambda pool: step(pool, contents, options, progress), len(content), LONGEST_WORK
            )
            return answer({"file": _understood(tally)} | outcome)

        return answer_in_time(request, work)


def _read_pairs(pairs: list[str] | None) -> dict[str, str]:
    if not all("=" in pair for pair in pairs or ()):
        raise InputError("column and role take NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs or ())


def _read(
    pool: Pool, name: str, content: bytes, layout: Layout, where: dict[str, Any]
) -> tuple[Contents | InputError, Tally]:
    """The tally says how far the file was understood, also if it could not be read."""
    with backend_of(pool).reading() as lookup:
        layout = layout.with_tenant_keys(lookup.scope.tenant_key, *where)
    with TemporaryDirectory() as folder:
        file = DataFile(Path(folder, "upload"), layout, upload=name)
        file.path.write_bytes(content)
        try:
            return read_contents([file], layout), file.tally
        except InputError as error:
            return error, file.tally


def _preview(pool: Pool, contents: Contents, options: imports.Loading, progress: Progress) -> dict[str, Any]:
    with backend_of(pool).trying(progress) as writer:
        revision = writer.lookup.revision
        preview = preview_import(writer, with_stored_ids(writer.lookup, contents, options.where), options)
    return vars(preview) | {"stored": False, "revision": revision}


def _store(pool: Pool, contents: Contents, options: imports.Loading, progress: Progress) -> dict[str, Any]:
    with backend_of(pool).writing("import", progress) as writer:
        skipped = imports.load(writer, with_stored_ids(writer.lookup, contents, options.where), options)
    return {"skipped": skipped.counts(), "stored": True, "revision": backend_of(pool).last_written()}


def _understood(tally: Tally) -> dict[str, Any]:
    return {
        "form": tally.form,
        "columns": tally.columns,
        "found": tally.found,
        "skipped": +tally.skipped,
        "left_out": +tally.left_out,
        "bad_rows": [{"place": place} | _fault(error) for place, error in tally.bad_rows],
    }


def _fault(error: InputError) -> dict[str, str]:
    if isinstance(error, ChoiceNeededError):
        return {"cause": error.cause, "choice": error.choice, "subject": error.subject}
    return {"cause": str(error)[:1000]}
