"""Find the functions, classes and types that source code defines, by patterns that fit most languages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MODIFIERS = (
    "abstract async case data default export final inline internal open override private protected public sealed "
    r"static suspend unsafe pub(?:\(\w+\))?"
).replace(" ", "|")
_TYPES = "class|enum|interface|module|namespace|object|record|struct|trait|type|union"
_DEFINITION = re.compile(
    rf"^(?P<indent>[ \t]*+)(?:(?:{_MODIFIERS}) )*+(?:"
    rf"(?:{_TYPES}) (?P<type>\w++)(?= *+(?:[(:<{{=\[;]|$|extends |implements |struct|interface))"
    r"|impl(?:<[^>\n]*+>)? (?:[\w:<>]++ for )?(?P<extension>\w++)"
    r"|(?:def|fn|func?|function\*?) (?:\(\w++ \*?(?P<receiver>\w++)[^)\n]*+\) |self\.)?"
    r"(?P<function>\w++)(?= ?[(<\[]|$)"
    r"|(?:const|let|var) (?P<arrow>\w++) = (?:async )?(?:function\b|(?:\([^()\n]*+\)|\w++) =>)"
    r"|(?!(?:if|for|while|switch|catch|else|return|with|new|match|function)\b)"
    r"(?:[\w:<>,\[\]]{1,60}+[ *&]++){0,4}"
    r"(?:(?P<owner>\w++)::)?(?P<c_like>\w++)\([^;(){}]{0,500}+\)[\w :<>,\[\]]{0,60}+\s*+\{"
    r")",
    re.MULTILINE,
)


class Definition(NamedTuple):
    offset: int
    """Of the start of its line."""
    indent: int
    name: str
    owner: str | None
    """The type of a method that is defined outside of it, as in Go and C++."""
    has_members: bool
    is_extension: bool
    """Whether it only adds members to a type that is defined elsewhere, as Rust's `impl` does."""


def find_definitions(text: str) -> Iterator[Definition]:
    for found in _DEFINITION.finditer(text):
        container = found["type"] or found["extension"]
        name, owner = (
            container or found["function"] or found["arrow"] or found["c_like"],
            found["receiver"] or found["owner"],
        )
        yield Definition(found.start(), len(found["indent"]), name, owner, bool(container), bool(found["extension"]))
