import logging

import numpy as np
import pytest

from matcher import InputError
from matcher.training import train
from matcher.training.initialization.word_embeddings import read_word_vectors
from tests.chats import QUICK, TINY, make_chats

VECTORS = {"Refund": [0.5, -1, 2], "退款": [1, 0.25, 0], "order": [3, 2, 1]}
ROWS = [f"{word} {' '.join(map(str, vector))}" for word, vector in VECTORS.items()]
FILES = {
    "glove.txt": "\n".join(ROWS).encode(),
    "fasttext.vec": "".join(f"{row} \n" for row in ["3 3", *ROWS]).encode(),
    "word2vec.bin": b"3 3\n" + b"".join(f"{w} ".encode() + np.float32(v).tobytes() + b"\n" for w, v in VECTORS.items()),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_read(tmp_path, name):
    (tmp_path / "vectors").write_bytes(FILES[name])
    found = read_word_vectors(tmp_path / "vectors")
    assert {word: vector.tolist() for word, vector in found.items()} == {w.lower(): v for w, v in VECTORS.items()}


def test_a_file_of_something_else_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("these are not numbers")
    with pytest.raises(InputError, match=r"notes\.txt.*GloVe"):
        read_word_vectors(tmp_path / "notes.txt")


@pytest.mark.parametrize(("source", "coverage"), [("word2vec", "100.0% of the text"), ("glove.txt", "cover 2 of")])
def test_training_reports_coverage(tmp_path, monkeypatch, caplog, source, coverage):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "glove.txt").write_bytes(FILES["glove.txt"])
    with caplog.at_level(logging.INFO, "matcher"):
        train(make_chats(40), "model", arch="smn-last", embeddings=source, epochs=1, **TINY, **QUICK)
    assert coverage in caplog.text
