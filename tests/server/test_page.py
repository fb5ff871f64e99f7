"""The page, in headless Chromium and Firefox."""

import json
import re
import shutil
import subprocess
import time

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from semsearch import Document
from semsearch.index.marks import feedback_file
from tests.helpers import ROOT, free_port, serving
from tests.server.conftest import HOSTILE


def test_results_come_as_you_type_and_the_address_holds_the_query(visit):
    page = visit()
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("paid holiday days")
    first = page.get_by_role("listitem").first
    expect(page).to_have_title("paid holiday days – semsearch")
    expect(first.locator("mark").first).to_have_text("days")
    expect(first.get_by_role("heading")).to_have_text("Paid holiday")
    expect(first.locator(".place")).to_have_text("handbook/people/leave.md · line 8")
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("paid holiday days")
    expect(first.get_by_role("heading")).to_have_text("Paid holiday")
    page.get_by_text("Show more").click()
    expect(page.get_by_role("listitem")).to_have_count(13)


def test_filters_narrow_the_results_and_survive_a_reload(visit):
    page = visit("?q=hotel")
    page.get_by_text("Filters").click()
    page.get_by_label("lang").select_option("de")
    expect(page.locator(".id")).to_have_text(["handbook/people/reisekosten.md"])
    page.reload()
    expect(page.locator(".id")).to_have_text(["handbook/people/reisekosten.md"])
    expect(page.locator("select[name=lang]")).to_have_value("lang=de")
    page.get_by_text("Filters").click()
    page.get_by_label("Conditions").fill("colour=red")
    expect(page.get_by_role("status")).to_contain_text("No document has the field 'colour'")


def test_a_menu_matches_just_its_value_whatever_the_name(served, visit):
    values = ["007", "7", "<5 and b=2", 'a "b"\nc']
    served[0].add([Document(f"odd{n}", "Walruses bellow.", {"a=b>c": value}) for n, value in enumerate(values)])
    page = visit("?q=walruses")
    page.get_by_text("Filters").click()
    for number, value in enumerate(values):
        page.get_by_label("a=b>c").select_option(label=" ".join(value.split()))
        expect(page.locator(".id")).to_have_text([f"odd{number}"])
    served[0].remove(f"odd{number}" for number in range(len(values)))


def test_the_keyboard_opens_a_passage_marks_it_and_finds_more_like_it(served, visit):
    page = visit("?q=paid+holiday+days")
    first, press = page.get_by_role("listitem").first, page.keyboard.press
    press("ArrowDown")
    press("Enter")
    expect(first.locator(".context mark")).to_have_text(served[0].search("paid holiday days")[0].text)
    assert len(first.locator(".context").inner_text()) > len(first.locator(".context mark").inner_text())
    for key in ("Tab", "Tab", "Tab", "Enter"):
        press(key)
    expect(first.get_by_text("Right", exact=False).last).to_have_attribute("aria-pressed", "true")
    row = json.loads(feedback_file(served[0].path).read_text())
    assert (row["query"], "28 days" in row["positive"]) == ("paid holiday days", True)
    press("Shift+Tab")
    press("Enter")
    expect(page.get_by_role("status")).to_contain_text("like handbook/people/leave.md")
    expect(first.locator(".title")).to_be_focused()
    press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.go_back()
    expect(first.get_by_role("heading")).to_have_text("Paid holiday")


def test_markup_in_a_document_or_a_query_stays_text(visit):
    page = visit("?q=<img src=x> zebra&mode=keyword")
    first = page.get_by_role("listitem").first
    expect(first.locator(".id")).to_have_text("<b>markup</b>")
    first.locator(".title").click()
    expect(first.locator(".context mark")).to_contain_text(HOSTILE)
    assert page.locator("main img, main script, main b, main i, main u").count() == 0
    assert page.title() == "<img src=x> zebra – semsearch"


def test_a_phone_in_dark_mode_with_right_to_left_text(visit):
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
    page = visit("?q=الإجازة المدفوعة", color_scheme="dark", **phone)
    page.get_by_text("Filters").tap()
    expect(page.locator(".excerpt").first).to_have_css("direction", "rtl")
    expect(page.get_by_role("searchbox")).to_have_css("direction", "rtl")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 27)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_page_asks_for_the_token(served, visit):
    with serving(served[0].path, env={"SEMSEARCH_TOKEN": "s3cret"}) as (address, _):
        page = visit("?q=hotel", address)
        page.keyboard.type("s in Paris", delay=60)
        assert (
            "s in Paris" in page.get_by_role("searchbox").input_value(),
            page.get_by_label("token").input_value(),
        ) == (True, "")
        for token, said in (("wrong", "That is not the token."), ("s3cret", "10 results")):
            page.get_by_label("token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_role("status")).to_have_text(said)
        assert "s3cret" not in page.url


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_axe_finds_no_barrier(visit, scheme):
    page = visit("?q=days&mode=keyword&path=*leave*", color_scheme=scheme, bypass_csp=True)
    page.get_by_text("Filters").click()
    page.locator(".title").first.click()
    expect(page.locator(".other").first).to_be_visible()
    page.route("**/api/**", lambda route: route.abort())
    page.get_by_text("✓ Right").first.click()
    expect(page.get_by_text("does not answer")).to_be_visible()
    page.evaluate("document.getElementById('unlock').hidden = false")
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()


def search_open_and_mark(page, index):
    feedback_file(index.path).unlink(missing_ok=True)
    page.get_by_role("searchbox").fill(query := "paid holiday days")
    (first := page.get_by_role("listitem").first).locator(".title").click()
    expect(first.locator(".context mark")).to_contain_text("28 days")
    first.get_by_text("✓ Right").click()
    expect(first.get_by_text("✓ Right")).to_have_attribute("aria-pressed", "true")
    assert query in feedback_file(index.path).read_text()
    first.get_by_text("More like this").click()
    expect(page.get_by_role("status")).to_contain_text("like handbook/people/leave.md")
    page.evaluate("history.back()")
    expect(first.locator(".context mark")).to_contain_text("28 days")


def test_in_firefox(served, firefox):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def click(selector):
        time.sleep(0.7)  # This driver takes two quick clicks for a double click, wherever they fall.
        find(selector).click()

    feedback_file(served[0].path).unlink(missing_ok=True)
    firefox.navigate(served[1])
    find("#q").send_keys("paid holiday days\n")
    click("#hits[aria-busy=false] .title")
    assert "28 days" in find(".reading:not([hidden]) .context mark").text
    click(".verdict")
    assert find("[aria-pressed=true]").text == "✓ Right"
    click(".like")
    assert find(".verdict[hidden]") and "like handbook/people/leave.md" in find("#status").text
    firefox.go_back()
    assert "28 days" in find("li:has([aria-pressed=true]) .reading:not([hidden]) .context mark").text


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
@pytest.mark.parametrize("passes_host", [True, False])
def test_under_a_sub_path_behind_the_proxy_of_the_docs(served, visit, tmp_path, passes_host):
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs" / "serve.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    location = location.replace("http://127.0.0.1:8000", served[1])
    location = location if passes_host else re.sub("proxy_set_header.*", "", location)
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    server = f"server {{ listen 127.0.0.1:{(port := free_port())}; {location} }}"
    (settings := tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders} {server} }}"
    )
    with subprocess.Popen(["nginx", "-p", tmp_path, "-c", settings, "-e", "stderr"]) as proxy:
        try:
            while not (tmp_path / "pid").exists():
                assert proxy.poll() is None
                time.sleep(0.05)
            search_open_and_mark(visit(address=f"http://127.0.0.1:{port}/search"), served[0])
        finally:
            proxy.kill()
