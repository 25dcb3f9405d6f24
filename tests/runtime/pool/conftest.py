import pytest

from matcher import Pool
from tests.faqs import open_desk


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


@pytest.fixture(scope="module")
def desk(starter, tmp_path_factory):
    """The example help desk, for tests that only ask it."""
    with open_desk(tmp_path_factory.mktemp("desk") / "pool.db", starter) as pool:
        yield pool


@pytest.fixture
def own_desk(location, starter):
    """The same in both stores, for a test that edits it."""
    with open_desk(location, starter) as pool:
        yield pool
