from functools import cache

import pytest

from benchmarks import baselines
from matcher.data.sources import Source
from matcher.evaluation.workloads import corpus_samples, generated_samples


def pytest_addoption(parser):
    parser.addoption("--corpus", help="chats or groups to take texts from; the default is generated text")
    parser.addoption("--devices", default="cpu", help="devices to run on, such as cpu,cuda,tensorrt")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", metafunc.config.getoption("--devices").split(","))


@pytest.fixture(scope="session")
def load():
    return cache(baselines.load)


@pytest.fixture(scope="session")
def samples(request):
    corpus = request.config.getoption("--corpus")
    return corpus_samples(Source(corpus)) if corpus else generated_samples()
