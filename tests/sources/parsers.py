"""Parsers that misbehave on some files. They are in a module of their own, for another process to import."""

import ctypes

from semsearch.sources.documents.pdf import parse_pdf


def unruly_pdf(path):
    print("What a library prints must do no harm.")
    while "hangs" in path.name:
        pass
    if "crashes" in path.name:
        ctypes.string_at(0)
    yield from parse_pdf(path)
