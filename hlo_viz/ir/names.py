"""Makes up names that nothing else in a module has."""

from __future__ import annotations

from collections.abc import Container


class NameSupply:
    """Gives out names that are in none of the `taken` collections. It never gives the same name twice."""

    def __init__(self, *taken: Container[str], separator: str = ".") -> None:
        self._given: set[str] = set()
        self._taken = (self._given, *taken)
        self._separator = separator
        self._counts: dict[str, int] = {}

    def is_free(self, name: str) -> bool:
        for names in self._taken:  # noqa: SIM110 (The readers call this for each op, and a loop is faster.)
            if name in names:
                return False
        return True

    def numbered(self, stem: str) -> str:
        """The first free name of `stem.1`, `stem.2` and so on."""
        count = self._counts.get(stem, 0) + 1
        while not self.is_free(name := f"{stem}{self._separator}{count}"):
            count += 1
        self._counts[stem] = count
        self._given.add(name)
        return name

    def fresh(self, name: str) -> str:
        """The name itself if it is free, and otherwise the name with a number."""
        if not self.is_free(name):
            return self.numbered(name)
        self._given.add(name)
        return name
