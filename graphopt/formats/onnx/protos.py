"""ONNX's protobuf classes, without the cost of importing the `onnx` package.

`import onnx` takes most of a second, longer than optimizing most models. Its generated message
module stands alone, so that is loaded by itself. Protobuf hands out one class per message type,
so these are the very classes that `onnx` exports.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

from google.protobuf.message import Message

__all__ = ["nested", "pb"]

M = TypeVar("M", bound=Message)


def _load_messages() -> ModuleType:
    package = importlib.util.find_spec("onnx")
    folders = package.submodule_search_locations if package else None
    spec = importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", folders or [])
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("graphopt needs the onnx package", name="onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as pb
else:
    pb = _load_messages()


def nested(message: Message, kind: type[M]) -> Iterator[M]:
    """Every message of one kind in `message`, at any depth."""
    if isinstance(message, kind):
        yield message
    for field, content in message.ListFields():
        if field.message_type is not None:
            for child in [content] if isinstance(content, Message) else content:
                yield from nested(child, kind)
