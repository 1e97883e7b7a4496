"""The warnings of a run, which tell its reader what the numbers leave out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from sim.objects.errors import Remark


class RunWarnings:
    """The warnings of a run. Those with the same text become one, which names the first place."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}
        self.given_up: dict[str, None] = {}  # These are the warnings that `give_up` was given.
        self._gravest: set[str] = set()
        self.passed_over: Counter[str] = Counter()  # This counts the unread objects by kind.

    def add(self, text: str, where: str = "") -> None:
        places = self._places.setdefault(text, [])
        if where and len(places) < 2 and where not in places:
            places.append(where)

    def give_up(self, text: str, where: str = "") -> None:
        """Warn of work that will never ask for room again, which a plan must not gain by."""
        self.add(text, where)
        self._gravest.add(text)
        self.given_up[f"{where}: {text}" if where else text] = None

    @contextmanager
    def provisional(self) -> Iterator[None]:
        """Take back the warnings of a block that raises."""
        before = {text: places.copy() for text, places in self._places.items()}
        try:
            yield
        except BaseException:
            self._places = before
            raise

    def lines(self, without: tuple[type[str], ...] = ()) -> list[str]:
        """Word each warning with its place, but leave out the texts of some types.

        Those of work that was given up come first, and remarks last.
        """
        kept = [text for text in self._places if not isinstance(text, without)]
        kept.sort(key=lambda text: (text not in self._gravest, isinstance(text, Remark)))
        return [_with_place(text, self._places[text]) for text in kept]


def _with_place(text: str, places: list[str]) -> str:
    if not places:
        return str(text)
    others = " and others" if len(places) > 1 else ""
    return f"{places[0]}{others}: {text}"
