import json

import pytest

from semsearch.errors import UnreadableError
from tests.helpers import outline

OUTPUTS = [
    {"output_type": "stream", "text": ["10%\r100%\n", "\x1b[31mdone\x1b[0m\n"]},
    {"output_type": "display_data", "data": {"image/png": "AAAA" * 500, "text/plain": "<Figure>"}},
    {"output_type": "execute_result", "data": {"text/html": "<table><tr><td>Größe<td>4</table>", "text/plain": "x"}},
    {"output_type": "error", "ename": "KeyError", "evalue": "'owl'", "traceback": ["noise"]},
]
CELLS = [
    {"cell_type": "markdown", "source": ["# Rainfall\n", "By month."]},
    {"cell_type": "code", "source": "", "outputs": []},
    {"cell_type": "code", "source": "# not a heading\nplot(rain)", "outputs": OUTPUTS},
]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps({"cells": CELLS}),
        json.dumps({"cells": CELLS}, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps({"worksheets": [{"cells": CELLS}]}).encode("utf-16"),
    ],
    ids=range(3),
)
def test_each_cell_is_a_page_with_what_its_outputs_show(read, content):
    extract = read("a.ipynb", content)
    shown = ["# Rainfall\nBy month.", "# not a heading\nplot(rain)", "100%\ndone", "Größe\t4", "KeyError: 'owl'"]
    assert list(filter(None, extract.text.split("\n\n"))) == shown
    assert (outline(extract), extract.layout.page_at(extract.text.index("plot"))) == ([(1, "Rainfall")], 3)


@pytest.mark.parametrize("content", ['{"cells": [', "[]", "{}"])
def test_a_damaged_notebook_has_its_reason(read, content):
    with pytest.raises(UnreadableError, match="not a readable notebook"):
        read("a.ipynb", content)
