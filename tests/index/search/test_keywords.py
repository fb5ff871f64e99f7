"""Each word that a person sees in a file finds it, however they type it."""

import pytest

from semsearch import Document, Index
from tests.helpers import ids, run, write

FOUND_BY = {
    "def parseHTTPResponse(data): return XMLParser(data)": ["response", "parser", "http", "parseHTTPResponse"],
    "המשרד נמצא בירושלים": ["ירושלים", "משרד"],
    "Ask for the Wi-Fi code by e-mail, or in the U.S.A.": ["wifi", "email", "usa", "wi fi"],
    "L'Oréal sued AT&T.": ["loreal", "oreal", "att", "AT&T"],
    "The checkout has a firewall.": ["check-out", "fire-wall"],
    "نكتب البرامج بلغتي Rust وPython كل يوم": ["Python", "برامج"],
    "Kapıdaki ışık İstanbul'da bozuk.": ["IŞIK", "isik", "istanbul", "kapı"],
    "Kevlar™ weighs ½kg, see №4471.": ["kevlar", "4471"],
    "Łódź, Tromsø and Encyclopædia": ["lodz", "tromso", "encyclopaedia"],
    "Use 10⁶ cells with ivermectin^12, and CO₂.": ["ivermectin", "10^6", "co2"],
    "Die Rechnungen werden am Ende des Monats von der Buchhaltung verschickt.": ["Rechnung", "Monat"],
    "Warunki umowy zostały zmienione przez obie strony w zeszłym tygodniu.": ["umowa"],
    "Les chevaux de l'écurie sont nourris tous les matins par le fermier.": ["cheval", "ecurie"],
    "Las canciones fueron grabadas en un estudio pequeño de la ciudad.": ["canción", "cancion", "grabar"],
    "Talossa on suuri keittiö ja kolme makuuhuonetta toisessa kerroksessa.": ["talo"],
    "Список операционных систем обновляется каждый месяц.": ["система", "системы"],
    "Οι λογαριασμοί πληρώνονται κάθε μήνα.": ["λογαριασμός"],
    "每天晚上备\n份数据": ["备份"],
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    with Index.create(tmp_path_factory.mktemp("mixed"), dimension=1) as index:
        index.add([Document(text, text) for text in FOUND_BY], vectors=[[1]] * len(FOUND_BY))
        yield index


@pytest.mark.parametrize(("text", "query"), [(text, query) for text, own in FOUND_BY.items() for query in own])
def test_a_word_finds_its_text(mixed, text, query):
    assert ids(mixed.search(query, k=1, mode="keyword")) == [text]


def test_a_contraction_ranks_as_its_full_form_does(tmp_path):
    files = {
        "clients.md": "# Clients\n\nA client keeps connections open, also those to a proxy.\n\n"
        "## Working with cookies\n\nCookies last as long as the client does.",
        "coffee.md": "The coffee machine isn't plugged in on Sundays.",
        "proxies.md": "# Proxies\n\nIf requests through a proxy fail, check its address and port.\n\n"
        "## Tunnels\n\nA proxy can open a tunnel for encrypted traffic.\n\n"
        "## Passwords\n\nSome proxies ask for a user name and a password.",
        "timeouts.md": "# Timeouts\n\nA slow proxy counts towards the timeout.\n\n"
        "## Working offline\n\nWith no network, a request fails at once.",
    }
    with Index.create(tmp_path / "index") as index:
        index.sync(write(tmp_path / "docs", files))
        for query in ("proxy isn't working", "proxy isn’t working", "proxy isnt working"):
            assert index.search(query)[0].id == "docs/proxies.md"
            assert index.search(query, mode="keyword") == index.search("proxy is not working", mode="keyword")


def test_a_file_is_found_by_its_name_title_tags_and_aliases(index, tmp_path):
    matter = "---\naliases: [Kombucha]\ntags: [fermenting]\ndescription: With a scoby\n---\nKeep the jar warm."
    files = {"Sourdough starter.md": "Feed it daily.", "b.md": matter, "c.html": "<title>Hives</title><p>Keep dry."}
    index.sync(docs := write(tmp_path / "docs", files))
    found = [ids(index.search(word, mode="keyword")) for word in "sourdough kombucha fermenting scoby hives md".split()]
    assert found == [["docs/Sourdough starter.md"], *[["docs/b.md"]] * 3, ["docs/c.html"], []]
    (docs / "Sourdough starter.md").rename(docs / "levain.md")
    assert index.sync().embedded == 0
    index.check()  # This rebuilds the keywords from the database.
    found = [ids(index.search(word, mode="keyword")) for word in ("sourdough", "levain", "scoby")]
    assert found == [[], ["docs/levain.md"], ["docs/b.md"]]


def test_a_definition_outranks_its_uses_and_keeps_its_lines(index, tmp_path):
    definition = (
        "class DigestAuth(Auth):\n    def sign(self, request):\n        nonce = fresh()\n        return nonce\n"
    )
    uses = {f"test_{n}.py": f"def test_{n}():\n    assert DigestAuth(DigestAuth) != DigestAuth\n" for n in range(5)}
    index.sync(write(tmp_path / "code", {"auth.py": definition, "guide.md": "# DigestAuth\nUse DigestAuth.", **uses}))
    for mode in ("keyword", "hybrid"):
        assert index.search("DigestAuth", mode=mode)[0].id == "code/auth.py"
    assert index.search("nonce", mode="keyword")[0].heading == "DigestAuth.sign"
    printed = run("query", "nonce", "--mode", "keyword", "--index", tmp_path / "index").stdout
    assert [line.strip() for line in printed.splitlines()[2:4]] == ["nonce = fresh()", "return nonce"]
