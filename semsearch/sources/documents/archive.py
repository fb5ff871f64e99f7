"""Open the ZIP files that Office documents and e-books are."""

import posixpath
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from semsearch.errors import UnreadableError
from semsearch.sources import limits
from semsearch.sources.opening import open_bytes

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


class Archive:
    """An open ZIP file that limits how much is unpacked. Members that are not read do not count."""

    def __init__(self, path: Path) -> None:
        self._path, self._unpacked, self._file = path, 0, open_bytes(path)
        if self._file.read(4) == _COMPOUND_FILE:
            raise UnreadableError(path, "it is locked with a password, or in an older format than its name says")
        self._zip = ZipFile(self._file)
        self.names = set(self._zip.namelist())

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

    def close(self) -> None:
        self._file.close()


def member_name(base: str, link: str) -> str:
    """Resolve a link that stands in the member `base`."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(base), unquote(link))).lstrip("/")
