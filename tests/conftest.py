import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from semsearch import Index
from semsearch.devices import torch_devices
from semsearch.sources.formats import read_parts
from semsearch.sources.tables.rows import Columns
from tests.helpers import HANDBOOK, MINILM, build_tiny_model, free_port, write

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val):
    """A packed file holds the time, and the workers must agree on the tests' names."""
    return "bytes" if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the workers end together."""
    items.sort(key=lambda item: item.path.name not in ("test_benchmarks.py", "test_docs.py", "test_train.py"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch_devices("cuda"):
        pytest.skip("no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Export afresh, unless SEMSEARCH_CACHE names a folder to keep the exports in between runs."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ.setdefault("SEMSEARCH_CACHE", str(shared / "cache"))
    os.environ["OPENAI_BASE_URL"] = "http://127.0.0.1:9/v1"
    for name in ("SEMSEARCH_INDEX", "SEMSEARCH_TOKEN", "OPENAI_API_KEY"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets that docs/performance.md describes."""
    if not (folder := os.environ.get("SEMSEARCH_DATA")):
        pytest.skip("SEMSEARCH_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def other_tiny_model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("models") / "other", dense=False)


@pytest.fixture
def read(tmp_path):
    """Read a file that is one document, after writing it if its content is given."""

    def read(name, content=None):
        if content is not None:
            write(tmp_path, {name: content})
        [part] = read_parts(tmp_path / name, Columns())
        return part.extract

    return read


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, which asks for nothing on the network by itself."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    program = installed("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def firefox(tmp_path):
    """Headless Firefox, through Mozilla's own driver. All but loopback goes to a proxy that is not there."""
    from marionette_driver.marionette import Marionette

    proxy = {
        f"network.proxy.{kind}{key}": value
        for kind in ("http", "ssl")
        for key, value in (("", "127.0.0.1"), ("_port", 9))
    }
    closed = {"network.proxy.type": 1, "network.proxy.failover_direct": False, "network.dns.disabled": True, **proxy}
    settings = (closed | {"marionette.port": (port := free_port())}).items()
    write(tmp_path, {"user.js": "".join(f"user_pref({json.dumps(own)[1:-1]});\n" for own in settings)})
    command = [installed("firefox", "firefox-esr"), "--headless", "--marionette", "--profile", tmp_path]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(tmp_path)}) as process:
        try:
            driver = Marionette("127.0.0.1", port)
            driver.start_session(timeout=120)
            driver.timeout.implicit = 10
            yield driver
        finally:
            process.terminate()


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


@pytest.fixture
def dask(tmp_path):
    """Start a Dask scheduler or worker, on loopback."""
    with ExitStack() as stack:

        def start(*arguments, cwd=tmp_path):
            loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
            command = [sys.executable, "-m", "dask", *map(str, arguments), *loopback]
            process = stack.enter_context(subprocess.Popen(command, cwd=cwd, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def address(dask, tmp_path):
    """That of a scheduler with no workers yet."""
    path = tmp_path / "scheduler.json"
    scheduler = dask("scheduler", "--port", 0, "--scheduler-file", path)
    while not (path.exists() and path.read_text().rstrip().endswith("}")):
        assert scheduler.poll() is None
        time.sleep(0.05)
    return json.loads(path.read_text())["address"]
