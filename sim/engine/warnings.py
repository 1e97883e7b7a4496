"""The warnings of a run, which tell its reader what the numbers leave out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sim.objects.errors import Assumption, Remark, Stuck

_RANKS: dict[type, int] = {Stuck: -1, Assumption: 1, Remark: 2}


class RunWarnings:
    """The warnings of a run. Those with the same text become one, which names the first place."""

    def __init__(self) -> None:
        self._places: dict[str, list[str]] = {}
        self.given_up: dict[str, None] = {}  # These are the warnings that `give_up` was given.
        self.passed_over: Counter[str] = Counter()  # This counts the unread objects by kind.

    def add(self, text: str, where: str = "") -> None:
        places = self._places.setdefault(text, [])
        if where and len(places) < 2 and where not in places:
            places.append(where)

    def give_up(self, text: str, where: str = "") -> None:
        """Warn of work that will never ask for room again, which a plan must not gain by."""
        self.add(Stuck(text), where)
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
        """Word each warning with its place, the gravest first, but leave out some types."""
        return [str(text) for text in ranked(self.placed()) if not isinstance(text, without)]

    def placed(self) -> list[str]:
        """Word each warning with its place, as a text of the type that gives its rank."""
        return [_with_place(text, places) for text, places in self._places.items()]


def ranked(texts: Iterable[str]) -> list[str]:
    """Order distinct warnings: stuck work, doubtful input, assumptions, and last remarks."""
    return sorted(dict.fromkeys(texts), key=lambda text: _RANKS.get(type(text), 0))


def is_minor(text: str) -> bool:
    return _RANKS.get(type(text), 0) > 0


def _with_place(text: str, places: list[str]) -> str:
    if not places:
        return text
    others = " and others" if len(places) > 1 else ""
    return type(text)(f"{places[0]}{others}: {text}")
