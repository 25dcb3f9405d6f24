import pytest

from matcher import Pool


@pytest.fixture
def pool(matcher, tmp_path):
    with Pool.open(tmp_path / "pool.db", matcher) as opened:
        yield opened
