import json
import socket
from dataclasses import asdict

import httpx
import pytest

from semsearch import Document, SemsearchError, evaluate
from semsearch.index.marks import feedback_file
from semsearch.sources.labelled.columns import ColumnHints
from semsearch.sources.labelled.splits import open_data
from tests.helpers import MINILM, ids, run, run_json, serving


@pytest.fixture
def client(served):
    with httpx.Client(base_url=served[1], trust_env=False) as opened:
        yield opened


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 2, "mode": "dense", "min_similarity": 0.3},
        {"mode": "keyword", "per_document": 0},
        {"where": ["lang=en", "year>=2020"], "path": "handbook/people/*"},
        {"where": ['{"$or": [{"lang": "de"}, {"lang": {"$exists": false}}]}'], "path": ["handbook/*", "!*/it/*"]},
    ],
)
def test_a_search_gives_what_the_library_gives(served, client, options):
    expected = [
        [asdict(hit) | {"mark": None} for hit in served[0].search(text, **options)]
        for text in ("paid holiday", "Hotel")
    ]
    assert expected[0]
    assert client.get("/api/search", params={"q": "paid holiday", **options}).json() == {"hits": expected[0]}
    batch = client.post("/api/search", json={"queries": ["paid holiday", "Hotel"], **options}).json()
    assert batch == {"results": [{"hits": hits} for hits in expected]}


def test_a_batch_takes_a_filter_as_json_within_a_limit(client):
    def post(where):
        return client.post("/api/search", json={"queries": ["hotel"], "where": where})

    [result] = post({"lang": {"$in": ["de", "ar"]}}).json()["results"]
    assert {hit["metadata"]["lang"] for hit in result["hits"]} == {"de", "ar"}
    assert post({"$or": [{"lang": "de"}] * 33}).status_code == 422


def test_info_and_the_description(served, client):
    assert client.get("/api/info").json() == run_json("info", "--index", served[0].path)[0]
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths["/api/search"]) == {"get", "post"}
    assert {"q", "k", "where"} < {each["name"] for each in paths["/api/search"]["get"]["parameters"]}


def test_new_commits_show_without_a_restart(served, client):
    served[0].add([Document("new", "Volcanoes spill lava.")])
    assert client.get("/api/search?q=Vulkan").json()["hits"][0]["id"] == "new"
    served[0].remove("new")
    assert "lava" not in client.get("/api/search?q=lava").text


def test_answers_are_strict_json(client):
    answer = json.loads(client.get("/api/document?id=odd&start=8&length=4").text, parse_constant=pytest.fail)
    assert (answer["text"], answer["end"], answer["length"], answer["metadata"]["ratio"]) == ("that", 12, 24, None)


def test_similar_passages_are_other_documents(served, client):
    [hit] = served[0].search("days of paid holiday", 1, where={"lang": "en"})
    found = client.get("/api/similar", params={"id": hit.id, "start": hit.start, "k": 2}).json()["hits"]
    assert [each["id"] for each in found] == ids(served[0].search(hit.text, 3, mode="dense"))[1:]


@pytest.mark.parametrize(
    ("address", "status", "cause"),
    [
        ("/api/search", 422, "q: "),
        ("/api/search?q=+", 400, "empty"),
        ("/api/search?q=a&k=1001", 422, "k: "),
        ("/api/search?q=a&mode=fuzzy", 422, "mode: "),
        ("/api/search?q=a&wher=lang=de", 422, "wher: "),
        ("/api/search?q=a&where=colour=red", 400, "no document has the field"),
        ("/api/search?q=a&where=year=>2020", 400, "more than one sign"),
        ("/api/search?q=a&rerank=someone/model", 422, "rerank: "),
        ("/api/similar?id=nothing", 404, "no document"),
        ("/api/document?id=../semsearch.sqlite", 404, "no document"),
        ("/index.html/../api.py", 404, "not found"),
        ("/docs", 404, "not found"),
    ],
)
def test_a_bad_request_is_told_its_cause(client, address, status, cause):
    answer = client.get(address)
    assert (answer.status_code, cause in answer.json()["error"].lower()) == (status, True)


def test_a_body_that_is_not_json_is_told_so(client):
    assert "application/json" in client.post("/api/search", data={"queries": "hotel"}).json()["error"]
    cut = client.post("/api/search", content='{"queries": [', headers={"Content-Type": "application/json"})
    assert "not valid JSON" in cut.json()["error"]


def test_marks_that_are_all_wrong_cannot_be_judged():
    with pytest.raises(SemsearchError, match="mark some hits as right"):
        evaluate([{"query": q, "negative": "Owls", "id": "a.md", "time": "2027-01-01T09:30:00Z"} for q in "ab"])


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(client):
    assert client.post("/api/search", json={"queries": ["a" * 1_000_001]}).status_code == 413
    assert client.post("/api/search", content=iter([b" " * 600_000] * 2)).status_code == 413
    assert client.post("/api/search", json={"queries": ["a"] * 101}).status_code == 422


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, headers, status):
    assert client.get("/api/info", headers=headers).status_code == status


@pytest.mark.parametrize("options", [["--host", "0.0.0.0"], ["--host", ""], ["--allow-host", "search.example"]])
def test_serving_others_needs_a_token(served, options):
    result = run("serve", "--index", served[0].path, *options, env={"SEMSEARCH_TOKEN": " "})
    assert (result.returncode, "SEMSEARCH_TOKEN" in result.stderr) == (1, True)


def test_with_a_token_the_api_answers_only_to_it(served):
    with serving(served[0].path, "--allow-host", "search.example", env={"SEMSEARCH_TOKEN": "s3cret"}) as (address, _):

        def status(token, host="search.example", path="/api/search?q=hotel"):
            headers = {"Host": host, "Authorization": f"Bearer {token}"}
            return httpx.get(address + path, headers=headers, trust_env=False).status_code

        assert [status("s3cret"), status("wrong"), status("s3cret", "other.example")] == [200, 401, 403]
        assert [status("no", path=path) for path in ("/", "/api/info", "/%61pi/info")] == [200, 401, 401]


def test_a_port_in_use_is_named(served):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("serve", "--index", served[0].path, "--port", taken.getsockname()[1])
    assert (result.returncode, "already in use. Choose another" in result.stderr) == (1, True)


def test_marks_become_examples_and_leave_the_index_alone(served, client):
    index, path = served[0], feedback_file(served[0].path)
    before = index._database.state()

    def mark(query, hit, right):
        return client.post("/api/feedback", json={"query": query, "id": hit.id, "text": hit.text, "right": right})

    asked = {query: index.search(query, 3) for query in ("holiday", "hotel", "backup")}
    for query, (first, second, third) in asked.items():
        for hit, right in [(first, False), (first, True), (second, False), (third, True), (third, None)]:
            assert mark(query, hit, right).status_code == 200
    assert len(path.read_text().splitlines()) == 6
    [data] = open_data([path], ColumnHints())
    assert [row.texts for row in data.read("train").rows] == [
        (query, first.text, second.text) for query, (first, second, _) in asked.items()
    ]
    assert "accuracy" in evaluate(path, model=MINILM)[0].metrics
    made_up = {"query": "a", "id": "odd", "text": "Not in the index", "right": True}
    assert client.post("/api/feedback", json=made_up).status_code == 400
    assert index._database.state() == before
