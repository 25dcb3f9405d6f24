"""`starter-large` itself, with its encoder from Hugging Face."""

import numpy as np
import pytest

from matcher import Matcher, Pool
from matcher.runtime.pool.pool import model_for
from tests.chats import TOPICS

pytestmark = pytest.mark.integration

MESSAGE, CANDIDATES = "My puppy is ill", ["Try rebooting.", "Take the dog to a vet.", "My puppy is ill", ""]


@pytest.fixture(scope="module")
def large():
    with Matcher.load("starter-large", device="cpu") as loaded:
        yield loaded


def test_it_ranks_by_meaning_and_explains(large):
    best = large.rank(MESSAGE, CANDIDATES)[0]
    assert best.text == "Take the dog to a vet."
    assert sum(large.explain(MESSAGE, best.text).parts.values()) == pytest.approx(best.score, abs=1e-4)


def test_a_pool_remembers_it_by_name(large, tmp_path):
    with Pool.open(tmp_path / "pool.db", large) as pool:
        pool.add([{"id": name, "text": text, "questions": asked} for name, (asked, text) in TOPICS.items()])
        assert pool.reply("the package has not turned up", min_probability=0)[0].id == "delivery"
    assert model_for(tmp_path / "pool.db", None) == "starter-large"


def test_its_own_folder_gives_the_same_scores(large, tmp_path, cli):
    cli("export", "starter-large", "--out", tmp_path / "large")
    with Matcher.load(tmp_path / "large", device="cpu") as copy:
        assert copy.fingerprint == large.fingerprint
        np.testing.assert_array_equal(copy.score(MESSAGE, CANDIDATES), large.score(MESSAGE, CANDIDATES))
