"""What a program gets, and does not get, by importing semsearch."""

import dataclasses
import inspect
import os
import subprocess
import sys
import typing

import pytest

import semsearch


def test_importing_the_package_loads_nothing_heavy():
    code = "import semsearch, sys; print({'numpy', 'torch', 'faiss', 'typer'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_neither_importing_nor_using_it_changes_the_process(tiny_model, tmp_path):
    (tmp_path / "long.csv").write_text("text\n" + "word " * 30_000)
    code = """
import csv, gc, importlib, os, pkgutil, sys
import sklearn, torch, transformers, sentence_transformers, distributed  # These set variables of their own.
from huggingface_hub import constants
settings = lambda: (dict(os.environ), csv.field_size_limit(), gc.get_threshold(), constants.HF_HUB_DISABLE_TELEMETRY)
before = settings()
import semsearch
for module in pkgutil.walk_packages(semsearch.__path__, "semsearch."):
    module.name.endswith("__main__") or importlib.import_module(module.name)
assert settings() == before and "onnxruntime" not in sys.modules
seen = []
sys.addaudithook(lambda event, given: event == "import" and "onnxruntime" in given[0] and seen.append(dict(os.environ)))
assert len(semsearch.embed(sys.argv[1], model=sys.argv[2])) == 1
assert settings() == before and {own["ORT_DISABLE_TELEMETRY"] for own in seen} == {"1"}
"""
    env = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    result = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "long.csv", tiny_model], env=env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_downloads_send_no_telemetry(monkeypatch):
    from huggingface_hub import constants

    seen = []
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    for download in ("semsearch.encoding.models.hub.snapshot_download", "datasets.load_dataset"):
        monkeypatch.setattr(download, lambda *_, **__: seen.append(constants.HF_HUB_DISABLE_TELEMETRY) or 1 / 0)
    monkeypatch.setattr("semsearch.encoding.models.hub._on_disk", lambda *_: None)
    for use in (lambda: semsearch.Encoder("some/model"), lambda: semsearch.dedup("hf://datasets/some/rows")):
        with pytest.raises(semsearch.SemsearchError):
            use()
    assert (seen, constants.HF_HUB_DISABLE_TELEMETRY) == ([True, True], False)


def test_every_type_that_a_public_function_returns_is_exported():
    def types_in(hint):
        if dataclasses.is_dataclass(hint):
            yield hint.__name__
            yield from (name for field in typing.get_type_hints(hint).values() for name in types_in(field))
        yield from (name for part in typing.get_args(hint) for name in types_in(part))

    exports = [getattr(semsearch, name) for name in semsearch.__all__]
    functions = filter(
        inspect.isfunction, [*exports, *vars(semsearch.Index).values(), *vars(semsearch.Searchable).values()]
    )
    returned = {name for each in functions for name in types_in(typing.get_type_hints(each).get("return"))}
    assert {"Hit", "Skipped", "Comparison", "Pair"} <= returned <= set(semsearch.__all__)
