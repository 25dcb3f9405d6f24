"""FrozenEncoder encoders: their vectors, training beside them, and the model that comes of it."""

import shutil

import numpy as np
import pytest
import torch

from matcher import InputError, Matcher, ModelError, Pool
from matcher.export.parity import torch_scores
from matcher.export.weights import load_network
from matcher.models.encoders import TransformerEncoder
from matcher.models.sparse import sparse_form
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.matcher import engine_of
from matcher.runtime.text.messages import alternate
from matcher.runtime.text.pairs import ENCODER_UNIT, TokenizerPair
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training import run, train
from matcher.training.checkpoints.checkpoint import checkpoint_path, load_checkpoint
from matcher.training.encoders.pooling_config import PoolingConfig, read_pooling_config
from matcher.training.encoders.pretrained import load_pretrained
from tests.chats import QUICK, TINY, TOPICS, make_chats, sentences
from tests.encoders import write_encoder

ANSWERS = [answer for _, answer in TOPICS.values()]
PROMPTS = {"config_sentence_transformers.json": {"prompts": {"query": "query: ", "document": "my "}}}


def assert_same_vectors(name, texts, prompt=None):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(name, device="cpu").encode(texts, prompt_name=prompt, normalize_embeddings=True)
    found = torch.nn.functional.normalize(load_pretrained(name, 32).vectors(texts, 32))
    np.testing.assert_allclose(found.numpy(), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("pooling", "files", "prompt"),
    [
        (None, None, None),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, None, None),
        ({"pooling_mode": "max"}, {"sentence_bert_config.json": {"do_lower_case": True}}, None),
        ({"pooling_mode": "mean"}, PROMPTS, "query"),
        ({"pooling_mode": "mean", "include_prompt": False}, PROMPTS, "query"),
    ],
)
def test_an_encoder_gives_the_vectors_of_sentence_transformers(tmp_path, pooling, files, prompt):
    name = write_encoder(tmp_path, pooling=pooling, files=files)
    assert_same_vectors(name, ["WHEN do you open", "refund", "I want my money back and a zebra"], prompt)


@pytest.mark.integration
@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2", "all-mpnet-base-v2"])
def test_real_encoders_give_the_vectors_of_sentence_transformers(name):
    assert_same_vectors(f"sentence-transformers/{name}", ["Where's my parcel?", "我要退款，谢谢", "Grüße aus Köln 🙂"])


@pytest.mark.integration
def test_a_real_encoder_with_a_prompt_gives_the_vectors_of_sentence_transformers(tmp_path):
    from sentence_transformers import SentenceTransformer

    SentenceTransformer("intfloat/e5-small-v2", device="cpu", prompts={"query": "query: "}).save(str(tmp_path))
    assert_same_vectors(str(tmp_path), ["Where's my parcel?", "Cancel it, please."], "query")


def test_an_encoder_reads_no_more_than_its_files_allow(tmp_path):
    name = write_encoder(tmp_path, pooling={}, files=PROMPTS | {"sentence_bert_config.json": {"max_seq_length": 9}})
    assert load_pretrained(name, 20).token_limit == 5  # less the prompt's two tokens, the first and the last


def test_an_unknown_pooling_is_refused(tmp_path):
    with pytest.raises(ModelError, match="pools by lasttoken"):
        load_pretrained(write_encoder(tmp_path, pooling={"pooling_mode_lasttoken": True}), 20)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_an_encoder_that_reads_padding_another_way_is_refused(tmp_path):
    from transformers import AutoConfig, DebertaV2Config, DebertaV2Model

    sizes = AutoConfig.from_pretrained(write_encoder(tmp_path)).to_dict()
    names = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    DebertaV2Model(DebertaV2Config(**{name: sizes[name] for name in names})).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="on padded texts"):
        load_pretrained(str(tmp_path), 20)


def test_an_encoder_with_a_dense_layer_is_refused(tmp_path):
    modules = [{"type": f"sentence_transformers.models.{kind}", "path": ""} for kind in ("Transformer", "Dense")]
    with pytest.raises(ModelError, match="ends in a Dense layer"):
        load_pretrained(write_encoder(tmp_path, pooling={}, files={"modules.json": modules}), 20)


def test_offline_a_file_that_is_not_cached_is_not_taken_for_absent(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    repository, commit = tmp_path / "models--team--encoder", "a" * 40
    for folder in ("refs", f"snapshots/{commit}", f".no_exist/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    with pytest.raises(ModelError, match=r"cannot fetch modules\.json"):
        read_pooling_config("team/encoder")
    (repository / ".no_exist" / commit / "modules.json").touch()
    assert read_pooling_config("team/encoder") == PoolingConfig()


def test_a_pair_of_tokenizers_keeps_the_tokens_of_each(frozen_model):
    definition = (frozen_model / "tokenizer.json").read_text(encoding="utf-8")
    pair, both = TokenizerPair.read(definition), TextTokenizer(definition, 20)
    own, encoder = TextTokenizer(pair.own, 20), TextTokenizer(pair.encoder, 20)
    for text in ["", "退款 qx123 zebra", *sentences(20)]:
        ids, cut = both.ids(text)
        assert [token % ENCODER_UNIT for token in ids if token % ENCODER_UNIT] == own.ids(text)[0]
        assert [token // ENCODER_UNIT for token in ids if token // ENCODER_UNIT] == encoder.ids(text)[0]
        assert cut == (own.ids(text)[1] or encoder.ids(text)[1])


def test_a_position_where_only_the_encoder_has_a_token_matches_nothing(frozen_model):
    form = sparse_form(load_network(ModelFolder.read(frozen_model)))
    for side in ("turn", "reply"):
        weights = form.encode(torch.tensor([[300 + 7 * ENCODER_UNIT, 8 * ENCODER_UNIT]]), side).weights
        assert weights[0, 0].any() and not weights[0, 1].any()


def test_the_encoder_is_exported_unchanged_and_is_in_no_checkpoint(frozen_model, tmp_path):
    original = load_pretrained(write_encoder(tmp_path), 20).encoder.state_dict()
    exported = load_network(ModelFolder.read(frozen_model)).encoder.state_dict()
    assert all(exported[name].equal(weight.half().float()) for name, weight in original.items())
    assert not [name for name in load_checkpoint(checkpoint_path(frozen_model)).tensors if "encoder.model" in name]


def test_each_side_learns_to_rank_alone(frozen_model):
    folder = ModelFolder.read(frozen_model)
    network, tokenizer = load_network(folder), TextTokenizer(folder.files["tokenizer.json"].decode(), 20)
    asked = [(question, answer) for questions, answer in TOPICS.values() for question in questions]
    for blend in ([1, 1, 1, 0, 0], [0, 0, 0, 1, 1]):
        network.set_blend(blend)
        scores = [torch_scores(network, tokenizer, Job(alternate([text]), tuple(ANSWERS))) for text, _ in asked]
        right = [ANSWERS[own.argmax()] == answer for own, (_, answer) in zip(scores, asked, strict=True)]
        assert np.mean(right) > 0.35, blend  # chance is 0.14, and this encoder's weights are random


def test_the_model_explains_retrieves_and_ignores_its_batch(frozen_model, tmp_path):
    messages, candidates = ["hello", "Hi!", "can I get a refund"], [*ANSWERS, "", *sentences(10)]
    with Matcher.load(frozen_model, device="cpu", cache_mb=0) as model, Pool.open(tmp_path / "pool.db", model) as pool:
        scores = model.score(messages, candidates)
        np.testing.assert_allclose([model.score(messages, [text])[0] for text in candidates], scores, atol=1e-4)
        parts = model.explain(messages, candidates[0]).parts
        assert list(parts) == ["vector", "overlap", "sequential"] and sum(parts.values()) == pytest.approx(scores[0])
        conversation, _ = engine_of(model).conversation_vectors(alternate(messages))
        retrieved = engine_of(model).vectors(candidates[:1], "reply")[0] @ conversation
        assert retrieved == pytest.approx(parts["vector"], abs=1e-3)
        pool.add([{"id": name, "text": text, "questions": asked} for name, (asked, text) in TOPICS.items()])
        assert pool.reply("please track my shipment", min_probability=0)[0].id == "delivery"


def test_a_resumed_run_encodes_only_what_was_lost(frozen_model, tmp_path, monkeypatch):
    for suffix in (".checkpoint", ".vectors"):
        shutil.copy(frozen_model.with_suffix(suffix), tmp_path)
    vectors, encoded, encode = tmp_path / "model.vectors", [], TransformerEncoder.vectors
    whole = vectors.read_bytes()
    vectors.write_bytes(whole[:-5])  # as a kill leaves it
    monkeypatch.setattr(TransformerEncoder, "vectors", lambda self, ids: encoded.append(len(ids)) or encode(self, ids))
    monkeypatch.setattr(run, "publish_best", lambda *arguments: {})
    options = {"resume": True, "epochs": 7, **TINY, **QUICK}
    result = train(make_chats(100), tmp_path / "model", encoder=write_encoder(tmp_path / "same"), **options)
    assert encoded == [1] and vectors.stat().st_size == len(whole)
    assert result.steps > load_checkpoint(checkpoint_path(frozen_model)).progress.step
    for encoder in (None, write_encoder(tmp_path / "other", seed=1)):
        with pytest.raises(InputError, match="give the same --encoder"):
            train(make_chats(100), tmp_path / "model", encoder=encoder, **options)


def test_training_goes_on_from_both_sides_of_a_model(frozen_model, tmp_path, monkeypatch):
    finished = []
    monkeypatch.setattr(run, "publish_best", lambda network, *rest: finished.append(network))
    train(make_chats(30, seed=3), tmp_path / "model", init=frozen_model, epochs=1, **QUICK | {"learning_rate": 1e-4})
    before, after = load_network(ModelFolder.read(frozen_model)).state_dict(), finished[0].state_dict()
    for name in ("layers.as_reply.weight", "small.as_reply.weight"):
        assert 0 < (after[name] - before[name]).norm() < 0.1 * before[name].norm()
