"""`matcher train` and `matcher export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from matcher.cli.options import AsJson, Columns, DateOrder, Encoding, Files, Roles, SkipBadRows, pairs
from matcher.cli.output import print_json, print_table
from matcher.runtime.errors import InputError
from matcher.runtime.folder import CARD, PRETRAINED_STARTERS, ModelFolder
from matcher.runtime.outputs import check_model_output


def train(
    data: Files,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write")],
    valid: Annotated[list[Path] | None, Option(help="Validation chats or groups  [default: held-out chats]")] = None,
    arch: Annotated[str | None, Option(help="hybrid (the default), smn-last, smn-static, smn-dynamic or dua")] = None,
    ablation: Annotated[str | None, Option(help="A part to leave out or replace, such as only-m1 or no-flow")] = None,
    encoder: Annotated[str | None, Option(help="A pretrained transformer: a Hugging Face name or a folder")] = None,
    tune_encoder: Annotated[bool, Option("--tune-encoder", help="Tune it, rather than keep it frozen")] = False,
    init: Annotated[
        str | None,
        Option(metavar="MODEL", help="A folder, a starter's name or none  [default: starter, if it suits]"),
    ] = None,
    embeddings: Annotated[str | None, Option(help="word2vec, a file of word vectors, or an encoder's name")] = None,
    teacher: Annotated[str | None, Option(help="A sentence encoder whose vectors the model learns")] = None,
    max_turns: Annotated[int | None, Option(help="Turns read  [default: 10]")] = None,
    max_tokens: Annotated[int | None, Option(help="Tokens read of one message  [default: 50]")] = None,
    vocabulary_size: Annotated[int | None, Option(help="[default: 8000; 30000 with a teacher]")] = None,
    embedding_size: Annotated[int | None, Option(help="[default: 200; hybrid 128]")] = None,
    hidden_size: Annotated[int | None, Option(help="The size of the hidden layers  [default: 200; hybrid 128]")] = None,
    match_size: Annotated[int | None, Option(help="The turn GRU's size in SMN and DUA  [default: 50]")] = None,
    maps: Annotated[int | None, Option(help="Convolution maps of SMN and DUA  [default: 8]")] = None,
    minutes: Annotated[float | None, Option(help="Train for at most this long, export aside")] = None,
    epochs: Annotated[int | None, Option(help="Pass over the data at most this often")] = None,
    steps: Annotated[int | None, Option(help="Take at most this many steps")] = None,
    patience: Annotated[int, Option(help="Stop after this many validations without an improvement")] = 4,
    seed: int = 0,
    resume: Annotated[bool, Option("--resume", help="Continue from DIR.checkpoint")] = False,
    force: Annotated[bool, Option("--force", help="Replace the model in DIR, or an unfinished run")] = False,
    loss: Annotated[str, Option(help="listwise, or the papers' cross-entropy")] = "listwise",
    negatives: Annotated[str, Option(help="sampled, or given by the file's labels")] = "sampled",
    batch_size: Annotated[int | None, Option(help="Examples in a step  [default: by architecture]")] = None,
    learning_rate: float = 3e-3,
    dropout: Annotated[float | None, Option(help="[default: by the data's size]")] = None,
    balance: Annotated[bool, Option("--balance", help="Pass over small files more often than large ones")] = False,
    device: Annotated[str, Option(help="auto, cpu, cuda or cuda:N")] = "auto",
    columns: Columns = None,
    roles: Roles = None,
    date_order: DateOrder = None,
    encoding: Encoding = None,
    skip_bad_rows: SkipBadRows = False,
    as_json: AsJson = False,
) -> None:
    """Train on chat logs or an FAQ, and export a model folder."""
    # The flags have the names of the keywords of `training.train`.
    options: dict[str, Any] = locals() | {"columns": pairs(columns, "--column"), "roles": pairs(roles, "--role")}
    del options["as_json"]
    from matcher import training

    result = training.train(**options)
    if result.metrics and as_json:
        print_json({"path": str(result.path), "steps": result.steps, "seconds": result.seconds} | result.metrics)
    elif result.metrics:
        print_table(("metric", "validation"), result.metrics.items())
        print(f"The model is in {result.path}")


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A model folder, or a starter's name")],
    format: Annotated[str, Option(help="onnx (a model folder), single (one graph) or tensorrt (engines)")] = "onnx",
    out: Annotated[Path | None, Option(help="[default: DIR, DIR/single.onnx or DIR/tensorrt]")] = None,
    precision: Annotated[str | None, Option(help="fp32, or fp16 for a GPU  [default: the folder's]")] = None,
    force: Annotated[bool, Option("--force", help="Replace another model in --out")] = False,
) -> None:
    """Export again from a model folder's weights."""
    places = {"onnx": folder, "single": folder / "single.onnx", "tensorrt": folder / "tensorrt"}
    if format not in places:
        raise InputError(f"the format must be onnx, single or tensorrt, not {format!r}")
    source = ModelFolder.named(folder)
    if out is None and source.is_bundled:
        raise InputError("the starter model is part of the package; say where to write with --out")
    out, precision = out or places[format], precision or source.manifest.precision
    if format == "onnx" and source.location in PRETRAINED_STARTERS and precision == source.manifest.precision:
        from matcher.export.publishing import publish  # its graphs are ready, so this needs no torch

        check_model_output(out, force, source.manifest.weights_fingerprint)
        publish(source, (source.path / CARD).read_text(encoding="utf-8"), out)
    elif format == "tensorrt":
        from matcher.export.engines import export_engines

        export_engines(source, out, precision, force)
    elif format == "single":
        from matcher.export.formats import export_single

        export_single(source, out, precision)
    else:
        from matcher.export.formats import export_folder

        export_folder(source, out, precision, force)
    print(out)
