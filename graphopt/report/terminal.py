"""Building blocks for terminal views. Everything is `Text`, so no name is ever read as markup."""

from __future__ import annotations

from rich import box
from rich.table import Table
from rich.text import Text

from graphopt.report.words import printable


def text(content: object, style: str = "") -> Text:
    return Text(printable(content), style)


def line(*parts: str | tuple[object, str]) -> Text:
    """Plain strings and (content, style) pairs, joined."""
    return Text.assemble(*(text(part) if isinstance(part, str) else text(*part) for part in parts))


def table(*headers: str) -> Table:
    """A light table. A header that starts with `>` makes its column right-aligned."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="bold")
    for header in headers:
        if header.startswith(">"):
            result.add_column(text(header[1:]), justify="right", no_wrap=True)
        else:
            result.add_column(text(header), overflow="fold")
    return result


def delta(before: int, after: int) -> Text:
    if before == after:
        return text("")
    return text(f"{after - before:+,}", "green" if after < before else "yellow")
