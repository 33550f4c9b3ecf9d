"""Short forms of the long names that exporters write."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

_SHORT = 20
_SCOPE = re.compile(r"/|\.(?!\d)")
_FIRST_OUTPUT = re.compile(r"(?<=[^/])_output_0$")


def shortener(names: Iterable[str]) -> Callable[[str], str]:
    """A function that shortens these names and keeps them apart. It leaves any other as it is.

    `/model/h.0/attn/Reshape_output_0` becomes `Reshape`, or `attn/Reshape` beside another Reshape.
    """
    forms = {name: list(_forms(name)) for name in names}
    claims = Counter(form for options in forms.values() for form in set(options))
    short = {
        name: next((form for form in options if claims[form] == 1), name)
        for name, options in forms.items()
    }
    return lambda name: short.get(name, name)


def _forms(name: str) -> Iterator[str]:
    """The ways to write a name, shortest first."""
    stem = _FIRST_OUTPUT.sub("", name)
    if len(name) > _SHORT or (stem != name and "/" in name):
        for scope in reversed(list(_SCOPE.finditer(stem))):
            tail = stem[scope.end() :]
            # A last part such as `weight` or `3` says too little without its module.
            if tail and not tail[0].isdigit() and (scope[0] == "/" or _SCOPE.search(tail)):
                yield tail
        yield stem
    yield name
