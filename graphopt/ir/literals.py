"""TorchScript's constant values: scalars, strings, devices, tensors and containers of them."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from graphopt.ir.graph import Value
from graphopt.ir.tensor import Tensor
from graphopt.ir.types import NamedType, TensorType, Type

BOOL, INT, FLOAT, NONE, ANY = map(NamedType, ("bool", "int", "float", "NoneType", "Any"))
_SHOWN_ITEMS = 8


@dataclass(frozen=True, slots=True)
class Device:
    name: str


@dataclass(frozen=True, slots=True)
class Pairs:
    """A dictionary, whose keys need not be hashable here."""

    items: tuple[tuple[Any, Any], ...]


class Literal:
    """A constant. Two are equal only if their types and all their bits are.

    `value` is None, a bool, int, float, complex or str, a list or tuple of values, `Pairs`, a
    `Device` or a `Tensor`. `origin` is how the file spelt it.
    """

    __slots__ = ("origin", "value")

    def __init__(self, value: Any, origin: object = None) -> None:
        self.value, self.origin = value, origin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and _key(self.value) == _key(other.value)

    def __hash__(self) -> int:
        return hash(_key(self.value, exact=False))

    def __str__(self) -> str:
        return _text(self.value)

    @property
    def type(self) -> Type:
        return _type_of(self.value)

    @property
    def is_mutable(self) -> bool:
        return any(isinstance(part, list | Pairs | Tensor) for part in _parts(self.value))

    def tensors(self) -> list[Tensor]:
        return [part for part in _parts(self.value) if isinstance(part, Tensor)]


class _Unreached:
    def __repr__(self) -> str:
        return "unreached"


#: Stands for each result of a block whose end cannot be reached, where the file gives none.
UNREACHED = Literal(_Unreached())


class LiteralName(str):
    """The name of a literal operand, which is its text."""

    __slots__ = ()


def literal_value(content: Any) -> Value:
    """An operand that needs no definition, for a `Literal` or a plain value."""
    literal = content if isinstance(content, Literal) else Literal(content)
    value = Value(LiteralName(literal), literal.type)
    value.literal = literal
    return value


def common_type(types: Iterable[Type | None]) -> Type:
    """The narrowest type that a file can name for a value of any of these types."""
    options: dict[Type, None] = {}
    for type in types:
        options.update(dict.fromkeys(alternatives(type)))
    optional = NONE in options and len(options) > 1
    rest = tuple(type for type in options if type != NONE or not optional)
    if not rest or ANY in rest:
        return ANY
    if len(rest) > 1:
        return NamedType("Union", tuple(options))
    return NamedType("Optional", rest) if optional else rest[0]


def alternatives(type: Type | None) -> list[Type]:
    """What a value of this type can be, with unions taken apart and tensors' details left out."""
    if isinstance(type, TensorType):
        return [TensorType()]
    if type is None or type.name not in ("Optional", "Union"):
        return [type or ANY]
    inner = [option for part in type.parts for option in alternatives(part)]
    return [*inner, NONE] if type.name == "Optional" else inner


def changes_overload(given: Type | None, declared: Type | None) -> bool:
    """Whether a plain int or float would select other operators than the number it stands for.

    They do not all agree: the square root of a number has single precision only.
    """

    def is_number(type: Type | None) -> bool:
        options = set(alternatives(type))
        return options == {NamedType("number")} or (
            len(options) > 1 and options <= {INT, FLOAT, NamedType("complex")}
        )

    return is_number(declared) and not is_number(given)


def _children(value: Any) -> Iterable[Any]:
    if isinstance(value, Pairs):
        return value.items
    return value if isinstance(value, list | tuple) else ()


def _parts(value: Any) -> Iterator[Any]:
    yield value
    for child in _children(value):
        yield from _parts(child)


def _key(value: Any, exact: bool = True) -> Hashable:
    """Without `exact`, tensors are not read."""
    if isinstance(value, Tensor):
        return value.type, value.digest() if exact else None
    if isinstance(value, list | tuple | Pairs):
        return type(value).__name__, *(_key(child, exact) for child in _children(value))
    return repr(value)


def _type_of(value: Any) -> Type:
    def joined(items: Iterable[Any], default: Type) -> Type:
        types = [_type_of(item) for item in items]
        return common_type(types) if types else default

    if isinstance(value, Tensor):
        return value.type
    if isinstance(value, list):
        return NamedType("List", (joined(value, INT),))
    if isinstance(value, tuple):
        return NamedType("Tuple", tuple(common_type([_type_of(item)]) for item in value))
    if isinstance(value, Pairs):
        keys = joined((key for key, _ in value.items), NamedType("str"))
        return NamedType("Dict", (keys, joined((item for _, item in value.items), TensorType())))
    known = value is None or isinstance(value, int | float | complex | str | Device)
    return NamedType(type(value).__name__) if known else ANY


def _text(value: Any) -> str:
    if isinstance(value, Tensor):
        return str(value.type)
    if isinstance(value, Device):
        return f"device({json.dumps(value.name)})"
    if isinstance(value, list | tuple | Pairs):
        children = list(_children(value))
        shown = [*map(_text, children[:_SHOWN_ITEMS]), *["..."] * (len(children) > _SHOWN_ITEMS)]
        brackets = {list: "[]", tuple: "()", Pairs: "{}"}[type(value)]
        return brackets[0] + ", ".join(shown) + brackets[1]
    return json.dumps(value) if isinstance(value, str) else repr(value)
