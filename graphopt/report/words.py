"""Small pieces of wording that every view shares."""

from __future__ import annotations


def printable(text: object) -> str:
    """Text from a model with its control characters spelt out, so that a terminal obeys none."""
    string = str(text)
    if string.isprintable():
        return string
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in string)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def size(number: float) -> str:
    if number < 1000:
        return f"{number:.0f} B"
    for unit in ("kB", "MB", "GB", "TB"):  # noqa: B007
        number /= 1000
        if number < 999.95:
            break
    return f"{number:.1f} {unit}"


def percent_change(before: float, after: float) -> str:
    if not before or before == after:
        return ""
    change = 100 * (after - before) / before
    return (
        f"{change:+.0f}%" if abs(change) >= 10 else f"{change:+.2g}%" if abs(change) >= 0.01 else ""
    )


def cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."
