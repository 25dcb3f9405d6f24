import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from matcher import Matcher, ModelError
from matcher.export.engines import self_contained
from matcher.export.formats import rebuild
from matcher.export.parity import check_folder
from matcher.export.precision import try_fp16
from matcher.export.weights import load_network
from matcher.runtime.folder import ModelFolder
from matcher.runtime.matcher import engine_of
from matcher.runtime.text.tokens import pad_ids
from tests.chats import sentences
from tests.export.cuda_kernels import missing_kernels
from tests.variants import VARIANTS


@pytest.mark.parametrize(("arch", "ablation"), VARIANTS)
def test_every_variant_matches_pytorch_and_has_cuda_kernels(trained, arch, ablation):
    folder = ModelFolder.read(trained(arch, ablation))
    assert check_folder(load_network(folder), folder, []) <= 1e-4
    for graph in folder.manifest.gpu_inputs:
        assert not missing_kernels(self_contained(folder, graph)), graph


def test_the_kernel_check_can_fail():
    graph = onnx.parser.parse_model('<opset_import: ["": 18]> g (int64[2] x) => (int64[2] y) { y = Relu(x) }')
    assert missing_kernels(graph.SerializeToString()) == {("Relu", "int64")}


def test_the_parity_check_can_fail(model):
    folder = ModelFolder.read(model)
    network = load_network(folder)
    network.blend[0] += 0.001
    with pytest.raises(ModelError, match="differs from PyTorch"):
        check_folder(network, folder, [])


@pytest.mark.parametrize("graph", ["tile-32", "tile-50", "score"])
def test_the_parity_check_runs_each_graph_that_scores_on_a_gpu(trained, graph):
    folder = ModelFolder.read(trained(max_tokens=50))
    negated = onnx.load_from_string(folder.files[f"{graph}.onnx"])
    negated.graph.node[-1].output[0] = "right"
    negated.graph.node.append(onnx.helper.make_node("Neg", ["right"], ["logits"]))
    folder.files[f"{graph}.onnx"] = negated.SerializeToString()
    with pytest.raises(ModelError, match="differs from PyTorch"):
        check_folder(load_network(folder), folder, [])


def test_only_batch_axes_are_dynamic_and_weights_are_stored_once(model, trained):
    def shapes(name):
        inputs = onnx.load(trained("smn-dynamic") / name, load_external_data=False).graph.input
        return [[size.dim_value or size.dim_param for size in value.type.tensor_type.shape.dim] for value in inputs]

    assert shapes("match-20x14.onnx") == [[2, "turns", 20, 24], [2, "replies", 14, 24]]
    assert shapes("accumulate.onnx")[0] == ["rows", 4, 8]
    for file in model.glob("*.onnx"):
        tensors = onnx.load(file, load_external_data=False).graph.initializer
        assert all(len(tensor.raw_data) <= 4 * 512 for tensor in tensors)


def test_only_the_gpu_keeps_the_turn_gru_as_one_operator(trained):
    def operators(folder, name):
        return [node.op_type for node in onnx.load(folder / name, load_external_data=False).graph.node]

    assert operators(trained("smn-dynamic"), "score.onnx").count("GRU") == 1
    assert "GRU" not in operators(trained("smn-dynamic"), "accumulate.onnx")


def test_exporting_again_changes_no_score(model, matcher, tmp_path, cli):
    cli("export", folder := shutil.copytree(model, tmp_path / "model"))
    again = Matcher.load(folder)
    assert again.fingerprint == matcher.fingerprint
    assert again.rank("hi", sentences(5)) == matcher.rank("hi", sentences(5))
    assert (folder / "README.md").read_text() == (model / "README.md").read_text()


@pytest.mark.parametrize("arch", ["hybrid", "smn-static", "dua"])
def test_the_single_graph_runs_in_plain_onnx_runtime(trained, arch, tmp_path, cli):
    cli("export", trained(arch), "--format", "single", "--out", tmp_path / "one.onnx")
    loaded, texts, replies = Matcher.load(trained(arch)), [*sentences(2), "where is my parcel"], sentences(2, seed=1)
    messages = list(zip(["assistant", "user", "user"], texts, strict=True))
    turns, ids = ([engine_of(loaded).tokenizer.ids(text)[0] for text in some] for some in (texts, replies))
    context = np.stack([pad_ids([*turns, []], 20), pad_ids([[], *turns], 20)])  # padded on either side
    inputs = {"context": context, "speakers": np.array([[2, 1, 1, 0], [0, 2, 1, 1]]), "reply": pad_ids(ids, 20)}
    session = onnxruntime.InferenceSession(tmp_path / "one.onnx", providers=["CPUExecutionProvider"])
    (logits,) = session.run(["logit"], inputs)
    np.testing.assert_allclose(logits, loaded.score(messages, replies), atol=1e-4)
    assert not missing_kernels((tmp_path / "one.onnx").read_bytes())


@pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])
def test_fp16_stays_close_and_has_cuda_kernels(trained, arch):
    folder = rebuild(ModelFolder.read(trained(arch)), "fp16")
    assert 0 < check_folder(load_network(folder), folder, []) < 0.2
    for graph in folder.manifest.gpu_inputs:
        assert not missing_kernels(self_contained(folder, graph))
    assert (
        onnx.load_from_string(folder.files["score.onnx"]).graph.input[0].type.tensor_type.elem_type
        == onnx.TensorProto.FLOAT16
    )


def test_fp16_is_refused_near_overflow(trained):
    loaded = Matcher.load(trained("smn-last"))
    network = load_network(engine_of(loaded).folder)
    network.encoder.embedding.weight.data *= 300
    with pytest.raises(ModelError, match="too near fp16's limit"):
        try_fp16(network, engine_of(loaded).tokenizer, [engine_of(loaded).read_job("refund", ["refund"])])


def test_an_export_in_place_keeps_modes_and_the_folder_itself_and_fp16_has_its_own_fingerprint(
    model, matcher, tmp_path, cli, monkeypatch
):
    monkeypatch.chdir(folder := shutil.copytree(model, tmp_path / "model"))
    (folder / "keep.onnx").chmod(0o640)
    for file in set(folder.iterdir()) - {folder / "keep.onnx"}:
        file.chmod(0o600)
    folder.chmod(0o750)
    modes = {path: path.stat().st_mode for path in (folder, *folder.iterdir())}
    cli("export", ".", "--precision", "fp16")
    assert {path: path.stat().st_mode for path in (folder, *folder.iterdir())} == modes
    assert list(tmp_path.iterdir()) == [folder]
    half = ModelFolder.read(Path())
    assert half.manifest.precision == "fp16" and half.manifest.fingerprint != matcher.fingerprint
    assert rebuild(half, "fp32").manifest.fingerprint == matcher.fingerprint
