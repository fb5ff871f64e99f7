"""Compare the words that an index can find in each file with those that an independent reader sees in it.

The readers are LibreOffice for Office and OpenDocument files, Poppler for PDF, and Chromium for HTML, e-books and
mail. Files whose reader is not installed are left out. `--differences` lists the words for each file.
"""

import email
import email.policy
import json
import shutil
import subprocess
import unicodedata
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import cache
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

import regex

from benchmarks.common import Setup, print_header, print_row, run
from benchmarks.host import negligible_model
from semsearch import Index

WORD = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|(?<![\d\p{Latin}])[\p{L}\p{M}--\p{Han}]{2,}+(?!\d)", regex.V1
)
EVERY_SHEET = "csv:Text - txt - csv (StarCalc):44,34,76,1,,0,false,true,false,false,false,-1"
EXITS = ExitStack()


def words(text):
    return set(WORD.findall(unicodedata.normalize("NFKC", text.replace("\xad", "")).lower()))


def poppler(path, folder):
    return subprocess.run(["pdftotext", path, "-"], capture_output=True, check=True).stdout.decode()


def libreoffice(path, folder):
    """Print a document, or save each sheet of a workbook as it is shown."""
    is_workbook = path.suffix.startswith((".xls", ".ods"))
    command = ["soffice", "--headless", "--convert-to", EVERY_SHEET if is_workbook else "pdf", "--outdir", folder, path]
    subprocess.run(command, capture_output=True, check=True, timeout=120)
    return "\n".join(each.read_text() if is_workbook else poppler(each, folder) for each in folder.iterdir())


@cache
def blank_page():
    """A page that runs no scripts, and loads nothing but files."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update"]
    program = shutil.which("chromium") or shutil.which("google-chrome")
    browser = EXITS.enter_context(sync_playwright()).chromium.launch(executable_path=program, args=quiet)
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.route(lambda url: not url.startswith("file:"), lambda route: route.abort())
    return page


def chromium(path, folder):
    blank_page().goto(path.resolve().as_uri())
    return blank_page().locator("body").first.inner_text(timeout=5000)


def ebook(path, folder):
    ZipFile(path).extractall(folder)
    return "\n".join(chromium(chapter, folder) for chapter in folder.rglob("*.*html"))


def mail(path, folder):
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    text = (body := message.get_body()).get_content()
    if body.get_content_subtype() == "html":
        (folder / "body.html").write_text(text, "utf-8-sig")
        text = chromium(folder / "body.html", folder)
    return f"{message['Subject'] or ''}\n{text}"


READERS = {
    ".pdf": poppler,
    **dict.fromkeys(".docx .pptx .odt .odp .xlsx .xlsm .xls .ods".split(), libreoffice),
    **dict.fromkeys([".htm", ".html"], chromium),
    ".epub": ebook,
    ".eml": mail,
    ".ipynb": lambda path, _: "\n".join("".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]),
    **dict.fromkeys(".md .rst .txt .csv .tsv".split(), lambda path, _: path.read_text("utf-8-sig")),
}


def independent_text(setup, path):
    """Return None if the reader fails on the file, or is not installed."""
    folder = setup.work / "read" / sha256(path.read_bytes()).hexdigest()
    if not (kept := folder.with_suffix(".txt")).exists():
        folder.mkdir(parents=True, exist_ok=True)
        try:
            kept.write_text(READERS[path.suffix](path, folder))
        except Exception:
            return None
    return kept.read_text()


def compare(setup, index, root):
    """Yield each file with three counts: the other reader's words, those that do not find it, and ours alone."""
    reasons, stored = defaultdict(list), defaultdict(list)
    for skipped in index.sync(root).skipped:
        reasons[skipped.path].append(skipped.reason)
    for document in index.contents().documents:
        stored[document.id.partition("#")[0]].append(document.text)
    for path in sorted(path for path in root.rglob("*") if path.suffix in READERS):
        if (text := independent_text(setup, path)) is None:
            continue
        id = f"{root.name}/{path.relative_to(root).as_posix()}"
        theirs, ours, glob = words(text), words("\n".join(stored[id])), regex.sub(r"[\[*?]", r"[\g<0>]", id) + "*"
        missed = [word for word in theirs - ours if not index.search(word, 1, mode="keyword", path=glob)]
        if setup.extra.differences and (missed or ours - theirs or reasons[id]):
            print(id, *reasons[id], "\n  not found:", *sorted(missed), "\n  only in ours:", *sorted(ours - theirs))
        yield path, len(theirs), len(missed), len(ours - theirs)


def readers(setup: Setup) -> None:
    roots = setup.extra.folders or [setup.data / "format-samples", setup.data / "docs-folder" / "documents"]
    model, totals = setup.model or negligible_model(setup.search_model, setup.work / "model"), defaultdict(Counter)
    shutil.rmtree(setup.work / "index", ignore_errors=True)
    with EXITS, Index.create(setup.work / "index", model) as index:
        for path, seen, missed, added in (
            row for root in filter(Path.exists, roots) for row in compare(setup, index, root)
        ):
            for kind in (path.suffix, "all"):
                totals[kind].update(files=1, whole=not missed, seen=seen, missed=missed, added=added)
    print_header("Kind", "files", "with every word found", "distinct words", "not found", "only in ours")
    for kind, own in sorted(totals.items()):
        print_row(kind, *(f"{own[key]:,}" for key in ("files", "whole", "seen", "missed", "added")))


if __name__ == "__main__":
    run(__doc__, readers, folders={"type": Path, "nargs": "+"}, differences={"action": "store_true"})
