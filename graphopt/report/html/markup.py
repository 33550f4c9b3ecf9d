"""HTML in which text is escaped unless it is known to be markup."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from graphopt.report.words import printable


class Markup(str):
    """HTML that is safe as it stands."""

    __slots__ = ()


def join(children: Iterable[object]) -> Markup:
    return Markup("".join(c if isinstance(c, Markup) else escape(printable(c)) for c in children))


def tag(element: str, /, *children: object, **attributes: object) -> Markup:
    """An element. `class_` is written as `class`, and `aria_label` as `aria-label`."""
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(value))}"'
        for key, value in attributes.items()
    )
    closing = "" if element in ("input", "meta") else f"</{element}>"
    return Markup(f"<{element}{settings}>{join(children)}{closing}")
