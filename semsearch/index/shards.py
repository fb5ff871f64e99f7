"""Which documents a shard keeps, and which sets of shards are whole."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from semsearch.errors import SemsearchError
from semsearch.index import store
from semsearch.index.store import State
from semsearch.sequences import first_few


class Shard(NamedTuple):
    """The Kth of N, counted from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, given: str | Sequence[int]) -> "Shard":
        text = given if isinstance(given, str) else "/".join(map(str, given))
        if not ((found := re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())) and 1 <= int(found[1]) <= int(found[2])):
            raise SemsearchError(f"A shard is written K/N, with K from 1 to N, as in 2/8. {text!r} is not.")
        return cls(int(found[1]), int(found[2]))

    @classmethod
    def of(cls, state: State, asked: str | Sequence[int] | None = None) -> "Shard | None":
        """Return the shard that an index is, or is to become. Only an empty index can become another."""
        own, wanted = cls(*state.shard) if state.shard else None, None if asked is None else cls.parse(asked)
        if wanted and wanted != own and state.documents:
            raise SemsearchError(
                f"This index is {f'shard {own}' if own else 'no shard'}, and cannot become shard {wanted}. "
                "Give each shard a folder of its own with --index."
            )
        return wanted or own

    def keeps(self, id: str) -> bool:
        return int.from_bytes(store.digest(id.encode())[:8]) % self.total == self.number - 1

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


def refuse_broken_set(paths: Sequence[str], states: Sequence[State], sources: Sequence[Sequence[str]]) -> None:
    """The shards among some indexes must be all those of one set. `sources` has the names of each index's."""
    found = [
        (own, path, names)
        for state, path, names in zip(states, paths, sources, strict=True)
        if (own := Shard.of(state))
    ]
    seen: dict[Shard, str] = {}
    for shard, path, names in found:
        first, first_path, first_names = found[0]
        if shard.total != first.total or seen.setdefault(shard, path) != path:
            other, its_path = (shard, seen[shard]) if shard in seen else (first, first_path)
            raise SemsearchError(
                f"{its_path} is shard {other} and {path} is shard {shard}, so they are not of one set."
            )
        if names != first_names:
            raise SemsearchError(
                f"The shards {first_path} and {path} are not of one set: their sources are "
                f"{first_few(first_names) or 'none'} and {first_few(names) or 'none'}. Index the same ones in each."
            )
    total = found[0][0].total if found else 0
    if missing := [own for number in range(1, total + 1) if (own := Shard(number, total)) not in seen]:
        raise SemsearchError(f"The set of shards lacks {first_few(missing)}. Name every shard with --index.")
