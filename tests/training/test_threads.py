import pytest
import torch

from matcher.training.hardware.threads import ThreadGovernor


@pytest.fixture
def threads(monkeypatch):
    counts = [4]
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    return counts


def test_an_idle_machine_keeps_all_threads(threads):
    governor = ThreadGovernor()
    for _ in range(200):
        governor.record(wall_seconds=0.3, cpu_seconds=1.1)
    assert threads == [4]


def test_a_busy_machine_gets_as_many_threads_as_it_has_free_cores_until_it_is_idle_again(threads):
    governor = ThreadGovernor()
    for _ in range(20):
        governor.record(wall_seconds=1, cpu_seconds=2.1)
    assert threads == [4, 2]
    for _ in range(60):
        governor.record(wall_seconds=1, cpu_seconds=threads[-1])
    assert threads == [4, 2, 4]
