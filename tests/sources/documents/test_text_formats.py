import pytest

from semsearch.errors import UnreadableError
from tests.helpers import outline, pdf_bytes


def line_of(extract, words):
    return extract.layout.lines_at(extract.text, [extract.text.index(words)])[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_reads_alike_however_it_was_saved(read, encoding, newline):
    text = "Grüße aus Köln.\nDas Café öffnet um acht – „pünktlich“.\n"
    assert read("NOTE.TXT", text.replace("\n", newline).encode(encoding)).text == text


def test_utf8_is_not_misread_for_naming_another_charset_or_for_starting_in_ascii(read):
    text = 'Write <meta charset="iso-8859-1">.\n' + "plain " * 60_000 + "café"
    assert read("a.md", text).text == text


def test_binary_data_is_refused(read):
    with pytest.raises(UnreadableError):
        read("a.txt", bytes(range(256)) * 20)


def test_markdown_keeps_its_text_and_finds_headings_outside_code(read):
    text = "# Locks\n\nUse `Mutex<T>`.\n\n```sh\n# not a heading\n```\n\nSetext\n------\n\n## C# ##\n"
    extract = read("a.md", text)
    assert extract.text == text
    assert outline(extract) == [(1, "Locks"), (2, "Setext"), (2, "C#")]


def test_front_matter_is_metadata_with_values_as_typed(read):
    extract = read("a.md", "---\nlang: no\nyear: 2026\nagent: 007\nv: 1.10\ntags: [a, b]\n---\n\nBody\n")
    assert extract.metadata == {"lang": "no", "year": 2026, "agent": "007", "v": "1.10", "tags": ["a", "b"]}
    assert extract.text.strip() == "Body"
    assert line_of(extract, "Body") == 9


@pytest.mark.parametrize("text", ["---\nJust a rule above.\n---\nBody", "---\na: [\n---\nBody"])
def test_what_only_looks_like_front_matter_stays_text(read, text):
    assert read("a.md", text).text == text


def test_rest_ranks_headings_by_first_appearance(read):
    extract = read("a.rst", "=====\nTitle\n=====\n\nOne\n---\n\ntext\n\n----\n\nDeep\n~~~~\n\nTwo\n---\n")
    assert outline(extract) == [(1, "Title"), (2, "One"), (3, "Deep"), (2, "Two")]
    assert extract.layout.headings[0].offset == 0


def test_a_definition_in_code_starts_at_its_comment(read):
    extract = read("a.py", "import os\n\n# Adds up.\ndef total(xs):\n    return sum(xs)\n")
    [heading] = extract.layout.headings
    assert heading.title == "total"
    assert extract.text[heading.offset :].startswith("# Adds up.")


def test_html_gives_visible_text_with_source_lines(read):
    extract = read(
        "a.html",
        "<title>Page</title><style>p {}</style>\n<nav><a href=a>Home</a></nav>\n"
        "<div class=menu><ul><li><a href=a>About</a><li><a href=b>Docs</a></ul></div>\n"
        "<h1>Fish &amp; <i>chips</i></h1>\n<script>alert('<p>no')</script>\n"
        "<p>Served   <b>hot</b>,\nwith salt.<p hidden>Secret<p>Last\n<pre>a\n  b</pre>",
    )
    assert extract.text == "Fish & chips\n\nServed hot, with salt.\n\nLast\n\na\n  b"
    assert outline(extract) == [(0, "Page"), (1, "Fish & chips")]
    assert [line_of(extract, words) for words in ("Fish", "Served", "with salt", "  b")] == [4, 6, 7, 9]


def test_a_menu_of_dishes_is_not_navigation(read):
    assert "Onion soup" in read("a.html", "<div class=menu><p>Onion soup, with <a href=x>bread</a></p></div>").text


def test_pdf_gives_pages_and_bookmarks(read):
    extract = read("a.pdf", pdf_bytes([["First page."], [], ["Still before.", "2 Usage", "Run it."]], [("Usage", 2)]))
    assert [extract.layout.page_at(extract.text.index(words)) for words in ("First", "Run")] == [1, 3]
    [heading] = extract.layout.headings
    assert extract.text[heading.offset :].startswith("2 Usage")


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [("a.pdf", pdf_bytes([[]]), "no text layer"), ("a.pdf", b"%PDF-1.4 cut", "PDF"), ("a.docx", b"junk", "Word")],
)
def test_a_bad_file_has_a_reason(read, name, content, reason):
    with pytest.raises(UnreadableError, match=reason):
        read(name, content)


def test_json_that_is_no_table_is_a_document(read):
    text = '{\n  // the port\n  "port": 80\n}'
    assert read("settings.json", text).text == text


def test_an_accordions_questions_are_text_and_the_readings_above_words_are_not(read):
    markup = "<h2><button>How?</button></h2><p><ruby>東<rt>とう</rt>京<rt>きょう</rt></ruby><button>Copy</button>"
    assert read("a.html", markup).text == "How?\n\n東京"


POLISH = "Książka o świętach leży na stole, a właściciel wziął urlop."


@pytest.mark.parametrize(
    ("declared", "text", "data"),
    [
        ("iso-8859-2", POLISH, POLISH.encode("iso-8859-2")),
        ("iso-2022-jp", "明日は東京です。", "明日は東京です。".encode("iso-2022-jp")),
        ("utf-8", POLISH, POLISH.encode() + b"<!-- \xe9 -->"),
        ("iso-8859-1", POLISH, POLISH.encode()),
        ("no-such-charset", POLISH, POLISH.encode()),
    ],
    ids=["legacy", "seven bits", "a stray byte", "saved again in UTF-8", "unknown"],
)
def test_a_pages_charset(read, declared, text, data):
    assert read("a.html", f'<meta charset="{declared}"><p>'.encode() + data).text == text


@pytest.mark.parametrize(
    ("markup", "words"),
    [
        ("<ul><li hidden><p>a<li>b</ul>", "b"),
        ("<p hidden>a<h2>b</h2>", "b"),
        ("<header role=banner>a<h1>b</h1></header><a class=skipper>c</a>", "b c"),
        ("a<div class=unavailable><a href=b>b</a> <a href=c>c</a></div>", "a b c"),
        ("<dl><dt hidden>a<dd>b</dl><table><tr hidden><td>c<tr><td>d</table>", "b d"),
        ("<p><![CDATA[a < b]]></p>", "a < b"),
        ("<fieldset><legend>a</legend>b</fieldset>c<address>d</address>e<center>f</center>g", "a b c d e f g"),
        ("10<sup>6</sup> H<sub>2</sub>O ivermectin<sup>12</sup>", "10^6 H₂O ivermectin^12"),
        ('a<div class="page has-sidebar"><ul><li><a href=a>Bees</a><li><a href=b>Hives</a></ul></div>', "a Bees Hives"),
        ("a<div class=menu><h1>List</h1><a href=a>Beekeeping</a> <a href=b>Hives</a></div>", "a List Beekeeping Hives"),
    ],
)
def test_html_gives_the_words_that_a_browser_shows(read, markup, words):
    assert read("a.html", markup).text.split() == words.split()


def test_markdown_has_no_heading_in_a_comment_or_in_preformatted_text(read):
    assert outline(read("a.md", "# One\n\n<!--\n# no\n-->\n\n<pre>\n\n# no\n</pre>\n\n#\xa0Two")) == [
        (1, "One"),
        (1, "Two"),
    ]


def test_an_inline_pictures_bytes_are_not_text(read):
    text = read("a.md", f"Before ![a map](data:image/png;base64,{'iVBORw0K' * 1000}) after.").text
    assert text == "Before ![a map](data:image/png;base64,…) after."


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.py", "class Auth:\n    def sign(self):\n        def inner():\n            pass\n"),
        ("a.go", "type Auth struct {\n}\n\nfunc (a *Auth) sign() {\n}\n"),
        ("a.java", "public class Auth {\n  public void sign(int a) {\n    if (a) {\n    }\n  }\n}\n"),
        ("a.ts", "export class Auth {\n  async sign(a: string): Promise<void> {\n  }\n}\n"),
    ],
)
def test_a_method_is_headed_by_its_class(read, name, code):
    assert [title for _, title in outline(read(name, code))] == ["Auth", "Auth.sign"]
