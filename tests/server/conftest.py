import pytest

from semsearch import Document, Index
from tests.helpers import HANDBOOK, serving

HOSTILE = "<img src=x onerror=\"document.title='hacked'\"><script>document.title='hacked'</script> 😀 zebra"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The handbook and a few awkward documents, and the address of a real server for them."""
    with Index.create(tmp_path_factory.mktemp("served") / "index") as index:
        index.sync(HANDBOOK)
        index.add(
            [
                Document(
                    "<b>markup</b>", "😀😀 Before.\n\n" + "A dull sentence. " * 200 + f"\n\n{HOSTILE}", {"<i>": "<u>"}
                ),
                Document("arabic", "يحق لكل موظف ثلاثون يوما من الإجازة المدفوعة في السنة.", {"lang": "ar"}),
                Document("odd", "Numbers that JSON lacks.", {"ratio": float("nan"), "half": "\ud800"}),
            ]
        )
        with serving(index.path) as (address, _):
            yield index, address


@pytest.fixture
def visit(served, browser):
    """Open the page. It must then raise no error, and ask nothing of any other address."""
    problems, pages = [], []

    def visit(query="", address=served[1], **device):
        pages.append(page := browser.new_page(**device))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(address) or problems.append(request.url))
        page.goto(f"{address}/{query}", wait_until="networkidle")
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []
