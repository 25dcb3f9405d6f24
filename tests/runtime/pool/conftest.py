import pytest

from matcher import Pool


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.integration)])
def location(request, tmp_path):
    """Every test here runs against both stores."""
    return tmp_path / "pool.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def pool(location, matcher):
    with Pool.open(location, matcher) as opened:
        yield opened
