import os
from pathlib import Path

import pytest
from hypothesis import settings

from semsearch import Index
from tests.helpers import HANDBOOK, MINILM, build_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Export afresh, unless SEMSEARCH_CACHE names a folder to keep the exports in between runs."""
    os.environ.setdefault("SEMSEARCH_CACHE", str(tmp_path_factory.mktemp("cache")))
    os.environ.pop("SEMSEARCH_INDEX", None)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets that docs/performance.md describes."""
    if not (folder := os.environ.get("SEMSEARCH_DATA")):
        pytest.skip("SEMSEARCH_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def index(tmp_path):
    """An empty index with the small English model."""
    with Index.create(tmp_path / "index", MINILM) as opened:
        yield opened


@pytest.fixture(scope="session")
def handbook(tmp_path_factory):
    """The example handbook under the default model. Tests must not change it."""
    with Index.create(tmp_path_factory.mktemp("handbook")) as opened:
        opened.sync(HANDBOOK)
        yield opened
