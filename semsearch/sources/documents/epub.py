"""Read e-books."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from semsearch.document import Extract, Layout
from semsearch.errors import UnreadableError
from semsearch.sources.archive import Archive, member_name
from semsearch.sources.documents.html import decoded_markup, visible_text

_ENCRYPTION = "META-INF/encryption.xml"


def parse_epub(path: Path) -> Iterator[Extract]:
    """Yield each chapter in reading order, with the book's title, author and language."""
    with closing(Archive(path)) as archive:
        name = next(archive.xml("META-INF/container.xml").iter("rootfile")).get("full-path", "")
        package = archive.xml(name)
        files = {item.get("id"): item for item in package.iter("item")}
        locked = archive.xml(_ENCRYPTION).iter("CipherReference") if _ENCRYPTION in archive.names else ()
        locked_names = {member_name("", each.get("URI", "")) for each in locked}
        fields = {"title": "title", "author": "creator", "language": "language"}
        metadata = {key: value for key, tag in fields.items() if (value := package.findtext(f"metadata/{tag}"))}
        labels = " ".join(metadata.get(key, "") for key in ("title", "author"))
        for item in (files[key] for entry in package.iter("itemref") if (key := entry.get("idref")) in files):
            chapter = member_name(name, item.get("href", ""))
            if chapter in locked_names:
                raise UnreadableError(path, "it is locked with DRM")
            if "html" in item.get("media-type", "") and chapter in archive.names:
                extract = visible_text(decoded_markup(archive.read(chapter)))
                yield Extract(
                    extract.text, Layout([h for h in extract.layout.headings if h.level]), metadata, labels=labels
                )
