"""Character ranges."""

from typing import NamedTuple


class Span(NamedTuple):
    """The characters from `start` up to, but without, `end`."""

    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]

    def shifted(self, by: int) -> "Span":
        return Span(self.start + by, self.end + by)

    def stripped(self, text: str) -> "Span":
        """This span without the white space at its ends."""
        inside = self.of(text)
        start = self.end - len(inside.lstrip())
        return Span(start, start + len(inside.strip()))
