"""Writing the starters into the package. After a change to the export, this renews their graphs without training:

python -m matcher.training.recipe.packaging
"""

import json
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
from onnx import TensorProto, helper

from matcher.export.formats import rebuild
from matcher.export.tracing import OPSET
from matcher.runtime import pretrained_starters as parts
from matcher.runtime.folder import STARTER, TOKENIZER, TRAINED_CHATS, WEIGHTS, Manifest, ModelFolder
from matcher.runtime.graphs import products
from matcher.runtime.text.pairs import TokenizerPair
from matcher.training.recipe.plan import MINILM, MULTILINGUAL_MINILM, Encoder


def write_starter(folder: ModelFolder, out: Path) -> None:
    _write(folder.manifest, folder.files, out)


def write_pretrained(folder: ModelFolder, starter: ModelFolder | None, encoder: Encoder, out: Path) -> None:
    """Write a model folder, less what `matcher.runtime.pretrained_starters` gets from the encoder and the starter."""
    pair = TokenizerPair.read(folder.files[TOKENIZER].decode())
    assert pair
    own = ("layers.", "small.blend" if starter else parts.SMALL_PREFIX)
    weights = {name: w for name, w in safetensors.torch.load(folder.files[WEIGHTS]).items() if name.startswith(own)}
    sources = asdict(encoder) | {
        "starter": starter.manifest.files[WEIGHTS] if starter else None,
        "encoder_max_tokens": pair.encoder_max_tokens,
        "header": parts.read_header(folder.files[WEIGHTS]),
    }
    files = {name: content for name, content in folder.files.items() if name not in (WEIGHTS, TOKENIZER, TRAINED_CHATS)}
    files[parts.LAYERS] = safetensors.torch.save(weights)
    files[parts.SOURCES] = (json.dumps(sources, indent=1) + "\n").encode()
    if not starter:
        files[parts.SMALL_TOKENIZER] = pair.own.encode()
    _write(folder.manifest, files, out)


def _write(manifest: Manifest, files: dict[str, bytes], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for graph in out.glob("*.onnx"):
        graph.unlink()
    manifest.write(out)
    for name, content in files.items():
        (out / name).write_bytes(content)


def product_graph() -> bytes:
    vectors, rows, result = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (("vectors", ["M", "size"]), ("rows", ["N", "size"]), ("products", ["M", "N"]))
    )
    node = helper.make_node("Gemm", ["vectors", "rows"], ["products"], transB=1)
    graph = helper.make_graph([node], "product", [vectors, rows], [result])
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)]).SerializeToString()


def renew_graphs() -> None:
    products.GRAPH.write_bytes(product_graph())
    starter, large, multilingual = (
        rebuild(ModelFolder.named(Path(name)), "fp32") for name in (STARTER, "starter-large", "starter-multilingual")
    )
    write_starter(starter, STARTER)
    write_pretrained(large, starter, MINILM, STARTER.with_name("starter-large"))
    write_pretrained(multilingual, None, MULTILINGUAL_MINILM, STARTER.with_name("starter-multilingual"))


if __name__ == "__main__":
    renew_graphs()
