"""Read Word documents, with their tables, footnotes and text boxes."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

from semsearch.sources.document import Extract, Layout
from semsearch.sources.files import read_bytes, reading
from semsearch.sources.html import parse_html


def read_docx(path: Path) -> Extract:
    import mammoth

    with reading(path, "Word document"):
        converted = mammoth.convert_to_html(
            BytesIO(read_bytes(path)),
            style_map="p[style-name='Title'] => h1:fresh",
            include_embedded_style_map=False,
            convert_image=lambda _: [],
        )
    extract = parse_html(converted.value)
    return replace(extract, layout=Layout(extract.layout.headings))  # The HTML's lines mean nothing in Word.
