import pytest

from semsearch.errors import UnreadableError
from semsearch.sources.formats import read_parts
from semsearch.sources.tables.rows import Columns
from tests.helpers import outline, write, zipped

NAMES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "text", "table", "style", "draw", "presentation")
)
STYLES = (
    '<style:style style:name="up"><style:text-properties style:text-position="super 58%"/></style:style>'
    '<style:style style:name="flat"><style:text-properties style:text-position="0% 100%"/></style:style>'
    '<style:style style:name="gone"><style:text-properties text:display="none"/></style:style>'
    '<text:list-style style:name="steps"><text:list-level-style-number text:level="1" style:num-format="a" '
    'style:num-suffix=")"/></text:list-style>'
)


def opendocument(kind, body, manifest="<manifest/>"):
    content = (
        f"<office:document-content {NAMES}><office:automatic-styles>{STYLES}</office:automatic-styles>"
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"
    )
    members = {"mimetype": f"application/vnd.oasis.opendocument.{kind}", "META-INF/manifest.xml": manifest}
    return zipped(members | {"content.xml": content})


def paragraph(text):
    return f"<text:p>{text}</text:p>"


def row(*cells):
    """A cell is a text, or a number and how it is shown."""
    own = (
        (f'"float" office:value="{cell[0]}"', cell[1]) if type(cell) is tuple else ('"string"', cell) for cell in cells
    )
    xml = (f"<table:table-cell office:value-type={kind}>{paragraph(text)}</table:table-cell>" for kind, text in own)
    return f"<table:table-row>{''.join(xml)}</table:table-row>"


def test_a_text_gives_what_it_shows(read):
    note = (
        f"<text:note><text:note-citation>1</text:note-citation><text:note-body>{paragraph('Proof.')}</text:note-body>"
    )
    spans = {"up": "6", "gone": "secret", "flat": " cells"}
    items = "".join(f"<text:list-item>{paragraph(step)}</text:list-item>" for step in ("Mix", "Wait"))
    body = (
        '<text:h text:outline-level="2">Doses</text:h><text:p>Use<text:s/>10'
        + "".join(f'<text:span text:style-name="{style}">{text}</text:span>' for style, text in spans.items())
        + f"{note}</text:note><office:annotation>{paragraph('Sure?')}</office:annotation>.</text:p>"
        f'<text:list text:style-name="steps">{items}</text:list><table:table>{row("Lamp", "12")}</table:table>'
    )
    extract = read("a.odt", opendocument("text", body))
    assert extract.text.split("\n\n") == ["Doses", "Use 10^6 cells.", "a) Mix", "b) Wait", "Lamp\t12", "Proof."]
    assert outline(extract) == [(2, "Doses")]


def test_slides_are_pages_with_their_titles_first(read):
    def slide(**texts):
        frames = (
            f'<draw:frame presentation:class="{role}">{paragraph(own)}</draw:frame>' for role, own in texts.items()
        )
        return f"<draw:page>{''.join(frames)}</draw:page>"

    extract = read("a.odp", opendocument("presentation", slide(outline="Point", title="One") + slide(title="Two")))
    assert (extract.text, outline(extract)) == ("One\n\nPoint\n\nTwo", [(1, "One"), (1, "Two")])
    assert extract.layout.page_at(extract.text.index("Two")) == 2


def test_a_sheet_gives_its_cells_as_shown(tmp_path):
    rows = row("product", "rate", "count") + row("Savings", (0.075, "7.5%"), (3, "3"))
    write(tmp_path, {"a.ods": opendocument("spreadsheet", f'<table:table table:name="Rates">{rows}</table:table>')})
    [part] = read_parts(tmp_path / "a.ods", Columns())
    assert (part.extract.text, part.extract.metadata) == ("Savings", {"rate": "7.5%", "count": 3})


@pytest.mark.parametrize("name", ["a.odt", "a.odp", "a.ods"])
def test_a_locked_or_damaged_file_has_its_reason(read, name):
    with pytest.raises(UnreadableError, match="locked with a password"):
        read(name, opendocument("text", "", "<manifest><file-entry><encryption-data/></file-entry></manifest>"))
    with pytest.raises(UnreadableError, match="not a readable"):
        read(name, opendocument("text", paragraph("Cut off"))[:200])
