import pytest

from matcher import Pool


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.integration)])
def location(request, tmp_path):
    """Every test here runs against both stores."""
    if request.param == "sqlite":
        yield tmp_path / "pool.db"
    else:
        with request.getfixturevalue("postgres").database() as url:
            yield url


@pytest.fixture
def pool(location, matcher):
    with Pool.open(location, matcher) as opened:
        yield opened
