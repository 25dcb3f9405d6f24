import logging

import pytest

from matcher.data.layout import Layout
from matcher.data.replies import read_contents


@pytest.fixture
def save(tmp_path):
    def run(content, name="data"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return run


@pytest.fixture
def for_pool(save):
    """What `pool add` finds in a file."""
    return lambda content, name="data.csv", **layout: read_contents([save(content, name)], Layout(**layout))


@pytest.fixture
def said(caplog, monkeypatch):
    """The lines that the readers have logged."""
    monkeypatch.setattr(logging.getLogger("matcher"), "handlers", [])  # a test of a command may have left its own
    caplog.set_level(logging.INFO, "matcher.data")
    return lambda: caplog.messages
