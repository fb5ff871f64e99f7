"""The page while its index changes, its server fails and its user is quick."""

import pytest
from playwright.sync_api import expect

from semsearch import Document, Index
from semsearch.index.marks import feedback_file
from tests.helpers import MINILM, filler, serving

WALRUS, TUSKS = "The walrus sleeps on the ice.", "A walrus has two long tusks."
LONG = "\n\n".join([*filler(150), WALRUS, *filler(600, "b"), TUSKS, *filler(20, "c"), "The very end."])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Index.create(tmp_path_factory.mktemp("served") / "index", MINILM) as index:
        index.add({"id": f"n{n}", "text": text, "shelf": "ab"[n < 10]} for n, text in enumerate(filler(45)))
        with serving(index.path) as (address, _):
            yield index, address


@pytest.fixture
def index(served):
    yield served[0]
    served[0].remove(where={"shelf": {"$exists": False}})
    feedback_file(served[0].path).unlink(missing_ok=True)


def pressed(page, *states):
    expect(page.locator("#hits")).to_have_attribute("aria-busy", "false")
    for card, state in zip(page.get_by_role("listitem").all(), states, strict=True):
        expect(card.locator(".verdict[aria-pressed=true]")).to_have_text([state] if state else [])


def test_marks_are_those_of_the_file(index, visit):
    index.add([Document("a", WALRUS), Document("b", WALRUS), Document("c", TUSKS)])
    page = visit(query := "?q=walrus+ice&mode=keyword")
    page.get_by_text("Right").first.click()
    page.get_by_text("Wrong").last.click()
    pressed(page, "✓ Right", "✓ Right", "✗ Wrong")
    index.add([Document("c", "A walrus is large.")])
    pressed(visit(query), "✓ Right", "✓ Right", None)
    page.get_by_text("Right").nth(1).click()
    pressed(page, None, None, "✗ Wrong")
    page.reload()
    pressed(page, None, None, None)
    assert ("positive" in feedback_file(index.path).read_text(), page.evaluate("sessionStorage.length")) == (False, 0)


def test_text_runs_in_the_direction_of_most_of_its_words(index, visit):
    arabic, english = "Windows هو نظام تشغيل للحواسيب", "سلام is how Windows greets you"
    index.add(
        [
            {"id": "ar", "text": f"{arabic}\n{arabic}\n{english}", "title": "Windows نظام قديم"},
            {"id": "en", "text": english},
        ]
    )
    page = visit("?q=Windows+هو+نظام&mode=keyword")
    page.locator(".title").first.click()
    expect(page.locator(".context .line")).to_have_count(3)
    found = page.locator("#q, .title, .excerpt, .context .line").evaluate_all(
        "all => all.map(own => getComputedStyle(own).direction)"
    )
    assert found == ["rtl"] * 5 + ["ltr"] * 3


def test_a_hit_is_found_again_after_its_document_has_changed(index, visit):
    index.add([Document("long", LONG)])
    page, hit = visit("?q=ice&mode=keyword"), index.search("ice", mode="keyword")[0]
    index.add([Document("long", "😀 New. " * 2000 + LONG)])
    page.locator(".title").click()
    expect(page.locator(".context mark")).to_have_text(hit.text)
    assert page.locator(".context").text_content().strip("…") in LONG
    page.locator(".title").click()
    index.add([Document("long", LONG.replace(WALRUS, "It has left."))])
    page.locator(".title").click()
    expect(page.locator(".problem")).to_contain_text("no longer in its document")
    expect(page.locator(".context")).to_be_hidden()


def test_a_reader_goes_on_reading_and_to_the_other_matches(index, visit):
    index.add([Document("long", LONG)])
    page = visit("?q=walrus+ice&mode=keyword")
    page.locator(".title").click()
    for button, reached in (("Read earlier", LONG[:40]), ("Read on", "day b250."), ("Read on", "day b500.")):
        expect(page.locator(".context")).not_to_contain_text(reached)
        page.get_by_text(button).click()
        expect(page.locator(".context")).to_contain_text(reached)
    expect(page.get_by_text("Read earlier")).to_be_hidden()
    page = visit("?q=walrus&mode=keyword")
    page.locator(".title").click()
    other = WALRUS if WALRUS in page.locator(".other").inner_text() else TUSKS
    page.locator(".other").click()
    expect(page.locator(".context mark")).to_contain_text(other)


def test_failures_are_told_where_the_user_looks_and_go_with_a_success(index, visit):
    page = visit("?q=the+clerk", viewport={"width": 800, "height": 500})
    eighth = page.get_by_role("listitem").nth(7)
    page.route("**/api/**", lambda route: route.abort())
    eighth.get_by_text("Right").click()
    expect(eighth.get_by_text("does not answer")).to_be_in_viewport()
    page.get_by_text("Show more").click()
    expect(page.get_by_role("status")).to_contain_text("does not answer")
    expect(page.get_by_role("status")).to_be_in_viewport()
    expect(page.get_by_role("listitem")).to_have_count(10)
    page.unroute("**/api/**")
    eighth.get_by_text("Right").click()
    page.get_by_text("Show more").click()
    expect(page.get_by_role("status")).to_have_text("20 results")
    expect(page.get_by_text("does not answer")).to_have_count(0)


def test_old_hits_cannot_be_marked_while_the_server_hangs(visit):
    page, held = visit("?q=the+clerk"), []
    page.route("**/api/search?*", lambda route: held.append(route))
    with page.expect_request("**/api/search?*"):
        page.get_by_role("searchbox").fill("an auditor")
        expect(page.get_by_text("Right").first).to_be_disabled()
    expect(page.get_by_role("status")).to_have_text("Searching…")
    expect(page.locator("#hits")).to_have_css("opacity", "0.45")
    held[0].continue_()
    expect(page.get_by_text("Right").first).to_be_enabled()
    expect(page.locator(".excerpt").first).to_contain_text("auditor")


def test_back_returns_to_the_place_that_was_left(visit):
    page = visit()
    for query in ("an auditor", "the clerk"):
        page.get_by_role("searchbox").fill("")
        page.keyboard.type(query, delay=30)
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("10 results")
    page.get_by_text("Show more").click()
    page.locator(".title").nth(12).click()
    expect(page.locator(".context").nth(12)).to_be_visible()
    (like := page.get_by_text("More like this").nth(15)).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    like.dblclick(delay=100)
    expect(page.get_by_role("status")).to_contain_text("like")
    page.go_back()
    expect(page.get_by_role("listitem")).to_have_count(20)
    expect(page.locator(".context").nth(12)).to_be_visible()
    assert (page.evaluate("scrollY"), place > 1000) == (place, True)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("an auditor")


def test_a_filter_alone_lists_its_matches_and_the_menus_follow_the_index(index, visit):
    page = visit("?where=shelf=b")
    expect(page.locator(".id")).to_have_text([f"n{n}" for n in range(10)])
    expect(page.locator(".metadata").first).to_have_text("shelfb")
    expect(page.get_by_text("Show more")).to_be_hidden()
    names = ["https://example.com/help/refunds/", "INV/2025/014"]
    index.add(Document(id, WALRUS, {"kind": "new"}) for id in names)
    page.get_by_text("Filters").click()
    expect(page.locator("#size")).to_have_text("47 documents")
    page.get_by_label("shelf").select_option("")
    page.get_by_label("kind").select_option("new")
    expect(page.locator(".title")).to_have_text(names)
