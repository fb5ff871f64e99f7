"""Open the ZIP files that Office documents, OpenDocument files and e-books are."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from semsearch.errors import UnreadableError
from semsearch.sources import limits
from semsearch.sources.opening import open_bytes

_MANIFEST = "META-INF/manifest.xml"
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


class Archive:
    """An open ZIP file that limits how much is unpacked. Members that are not read do not count."""

    def __init__(self, path: Path) -> None:
        self._path, self._unpacked, self._file = path, 0, open_bytes(path)
        if self._file.read(4) == COMPOUND_FILE:
            raise UnreadableError(path, "it is locked with a password, or in an older format than its name says")
        self._zip = ZipFile(self._file)
        self.names = set(self._zip.namelist())
        if _MANIFEST in self.names and b"encryption-data" in self.read(_MANIFEST):
            raise UnreadableError(path, "it is locked with a password")

    def read(self, name: str) -> bytes:
        size = self._zip.getinfo(name).file_size
        self._unpacked += size
        limits.refuse_over(self._unpacked, limits.TEXT_BYTES, self._path, "it unpacks to")
        with self._zip.open(name) as member:
            return member.read(size)

    def xml(self, name: str) -> Element:
        """Parse a member, and drop the namespaces from its tags, since each format exists with several."""
        root = ElementTree.fromstring(self.read(name))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        return root

    def stream(self, name: str, tag: str) -> Iterator[Element]:
        """Yield a large member's elements with this tag, and forget each afterwards. They keep their namespaces."""
        with self._zip.open(name) as member:
            for _, element in ElementTree.iterparse(member):
                if element.tag.endswith(f"}}{tag}"):
                    yield element
                    element.clear()

    def linked(self, part: str, *kinds: str) -> dict[str, str]:
        """Return the members of some kinds that an Office part links to, by link id and in the order of the kinds."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        links = list(self.xml(listing)) if listing in self.names else []
        return {
            link.get("Id", ""): target
            for kind in kinds
            for link in links
            if link.get("Type", "").endswith(f"/{kind}")
            and (target := member_name(part, link.get("Target", ""))) in self.names
        }

    def close(self) -> None:
        self._file.close()


def member_name(base: str, link: str) -> str:
    """Resolve a link that stands in the member `base`."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(base), unquote(link))).lstrip("/")


def attribute(element: Element | None, name: str) -> str:
    """Return an attribute's value, preferring one in a namespace to a bare one of the same name."""
    if element is None:
        return ""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), element.get(name, ""))
