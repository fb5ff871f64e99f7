import http.server
import json
import re
import runpy
import socket
import threading
from functools import partial

import pytest

from semsearch import Document
from semsearch.index.search.hits import excerpt
from tests.helpers import HANDBOOK, MINILM, NOTES, ROOT, run, run_json, write

HIT_KEYS = [
    "id",
    "score",
    "similarity",
    "text",
    "path",
    "line",
    "page",
    "heading",
    "start",
    "end",
    "metadata",
    "weak",
    "index",
]


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (1, "")
    assert "Traceback" not in result.stderr
    assert result.stderr.count("Error: ") == 1
    assert cause in result.stderr


def test_index_query_info_and_remove(tmp_path):
    write(tmp_path, {"docs/birds.md": f"---\nyear: 2026\n---\n# Owls\n\n{NOTES['owl']}", "docs/tea.txt": NOTES["tea"]})
    assert run_json("index", "docs", "--dry-run", cwd=tmp_path)[0]["added"] == 2
    assert not (tmp_path / "indexes").exists()
    report = {"added": 2, "updated": 0, "removed": 0, "unchanged": 0, "embedded": 2, "skipped": []}
    assert run_json("index", "docs", "--model", MINILM, cwd=tmp_path) == [report]
    elsewhere = {"env": {"SEMSEARCH_INDEX": str(tmp_path / "indexes" / "default")}}

    [hit] = run_json("query", "nocturnal birds", "--where", "year>=2020", **elsewhere)
    assert list(hit) == HIT_KEYS
    assert [hit[key] for key in ("path", "line", "page", "heading")] == ["docs/birds.md", 4, None, "Owls"]
    assert run("query", "nocturnal birds", **elsewhere).stdout.startswith("1. docs/birds.md:4  Owls")

    queries = write(tmp_path, {"q.txt": "hot drink\n\nnocturnal birds\n"}) / "q.txt"
    hits = run_json("query", "--queries", queries, "-k", 1, **elsewhere)
    assert [(hit["query_id"], hit["id"]) for hit in hits] == [("1", "docs/tea.txt"), ("3", "docs/birds.md")]

    [info] = run_json("info", "--check", **elsewhere)
    assert (info["documents"], info["passages"], info["model"]) == (2, 2, MINILM)
    assert run_json("remove", "--source", "docs", **elsewhere) == [{"removed": 2}]
    assert run_json("query", "owls", **elsewhere) == []


def test_the_command_names_what_a_filter_or_a_sync_would_otherwise_hide(tmp_path, tiny_model):
    rows = [f"order {n},{price}" for n, price in enumerate(['"1,200"', "$900", "N/A", "20", "30"])]
    write(tmp_path, {"a.csv": "\n".join(["text,price", *rows])})
    run_json("index", "a.csv", "--model", tiny_model, cwd=tmp_path)
    query = partial(run, "query", "order", "--mode", "keyword", "--json", cwd=tmp_path)
    result = query("--where", "price>500", "--path", "a.csv*", "--path", "!*#2")
    assert (json.loads(result.stdout)["id"], "1 value is not a number" in result.stderr) == ("a.csv#1", True)
    assert "No document has the field 'prize'" in query("--where", "prize>500").stderr
    write(tmp_path, {"a.csv": f"text,price\n{rows[0]}"})
    result = run("index", "--json", cwd=tmp_path)
    assert (result.returncode, json.loads(result.stdout)["removed"], "--prune" in result.stderr) == (1, 0, True)
    assert run_json("index", "--prune", cwd=tmp_path)[0]["removed"] == 4


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["--help"], set()),
        (["info"], set()),
        (["index"], set()),
        (["query", "hotel", "--mode", "keyword"], set()),
        (["query", "hotel"], {"onnxruntime", "tokenizers"}),
    ],
)
def test_only_what_is_needed_is_imported(handbook, command, expected):
    result = run(*command, env={"SEMSEARCH_INDEX": str(handbook.path)}, python=["-X", "importtime"])
    heavy = {"torch", "onnxruntime", "tokenizers", "faiss", "pandas", "huggingface_hub"}
    assert result.returncode == 0
    assert heavy & set(re.findall(r"\| +(\w+)", result.stderr)) == expected


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["index", "nowhere"], "no file or folder at 'nowhere'"),
        (["index", "broken.pdf"], "not a readable PDF"),
        (["index", "twice.csv"], "both have the id"),
        (["index", HANDBOOK, "--model", "./nowhere"], "no model folder"),
        (["index"], "no index at"),
        (["query", "owls"], "no index at"),
        (["info"], "no index at"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_index(tmp_path, command, cause):
    write(tmp_path, {"broken.pdf": "junk", "twice.csv": "id,text\n1,a\n1,b"})
    assert_refused(run(*command, cwd=tmp_path), cause)
    assert not (tmp_path / "indexes").exists()


def test_an_unknown_model_and_no_network_leave_the_index_as_it_was(handbook):
    class NotFound(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    def change_model(port):
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "NO_PROXY": "127.0.0.1"}
        return run("index", "--model", "nobody/nothing", "--index", handbook.path, env=hub)

    before = handbook.search("hotel")
    with http.server.HTTPServer(("127.0.0.1", 0), NotFound) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert_refused(change_model(server.server_port), "no model named nobody/nothing")
        server.shutdown()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert_refused(change_model(deaf.getsockname()[1]), "Check the network")
    assert handbook.search("hotel") == before


def test_an_empty_query_is_refused(handbook):
    assert_refused(run("query", " ", "--index", handbook.path), "query is empty")


@pytest.mark.parametrize("command", [["query"], ["query", "x", "--mode", "fuzzy"], ["remove"]])
def test_wrong_usage_exits_with_2(command):
    assert run(*command).returncode == 2


def test_the_excerpt_moves_to_the_querys_words_and_highlights_them(index):
    index.add([Document("a", "Nothing here. " * 40 + "Owls hunt at night.")])
    shown = excerpt(index.search("hunting owl")[0], "hunting owl")
    assert [text for text, matches in shown if matches] == ["Owls", "hunt"]


def test_control_characters_and_markup_are_shown_as_text(index, tmp_path):
    index.sync(write(tmp_path, {"a.txt": "owls \x1b[2J [bold]x[/bold] :smile: \x07"}) / "a.txt")
    assert r"owls \x1b[2J [bold]x[/bold] :smile: \x07" in run("query", "owls", "--index", index.path).stdout


def test_the_command_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs" / "generate_commands.py"))["reference"]()
    assert (ROOT / "docs" / "commands.md").read_text(encoding="utf-8") == reference, "run `make docs`"


@pytest.mark.parametrize(("command", "module", "extra"), [("serve", "uvicorn", "server"), ("mcp", "mcp", "mcp")])
def test_a_missing_extra_is_named(tmp_path, command, module, extra):
    write(tmp_path, {f"{module}.py": f"raise ModuleNotFoundError(name={module!r})"})
    assert_refused(run(command, cwd=tmp_path), f"pip install 'semsearch[{extra}]'")


@pytest.mark.parametrize(
    ("typed", "offered"), [("quer", "query"), ("index --wa", "--watch"), ("query --mode k", "keyword")]
)
def test_the_shell_completes(typed, offered):
    words = {"COMP_WORDS": f"semsearch {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert run(env={"_SEMSEARCH_COMPLETE": "complete_bash", **words}).stdout.split() == [offered]
