"""ONNX's text syntax (`.onnxtxt`), through the parser and printer of the `onnx` package."""

from __future__ import annotations

import re
from itertools import accumulate
from pathlib import Path

from google.protobuf.message import DecodeError, Message

from graphopt.errors import ReadError, WriteError
from graphopt.formats.atomic import write_file
from graphopt.formats.onnx.external import ExternalFiles
from graphopt.formats.onnx.load import from_proto
from graphopt.formats.onnx.protos import pb
from graphopt.formats.onnx.save import to_proto
from graphopt.formats.onnx.tensors import DATA_FIELDS, TensorReader
from graphopt.formats.onnx.wire import Tokens
from graphopt.ir.model import Model
from graphopt.ir.storage import SourceFile

#: ONNX's parser recurses, and would overflow the stack.
_MAX_NESTING = 200
_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"?|#.*|([(){}])')


def _parse(text: str) -> pb.ModelProto:
    """Raises ValueError with the parser's own account of the place and the cause."""
    import onnx.parser

    steps = (1 if bracket in "({" else -1 for bracket in _BRACKETS.findall(text) if bracket)
    if max(accumulate(steps), default=0) > _MAX_NESTING:
        raise ValueError(f"brackets may be nested {_MAX_NESTING} deep at most.")
    try:
        return onnx.parser.parse_model(text)
    except (onnx.parser.ParseError, DecodeError, RuntimeError, IndexError) as error:
        detail = error.args[0] if error.args else ""
        detail = detail.decode(errors="replace") if isinstance(detail, bytes) else str(detail)
        raise ValueError(" ".join(detail.split())[:400]) from error


def load_text(file: SourceFile) -> Model:
    return from_proto(parse_file(file), file.path)


def parse_file(file: SourceFile) -> pb.ModelProto:
    with file.open_at(0) as stream:
        data = stream.read()
    try:
        return _parse(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ReadError(f"{file.path}: this is not UTF-8 text. Save it as UTF-8.") from error
    except ValueError as error:
        raise ReadError(f"{file.path}: this is not valid ONNX text: {error}") from error


class TextOutput:
    """A model as text. The syntax cannot say everything, so the text is read back and compared."""

    def __init__(self, model: Model, target: Path) -> None:
        import onnx.printer

        proto = to_proto(model)
        try:
            text = onnx.printer.to_text(proto)
            lost = _difference(_meaning(proto), _meaning(_parse(text)), "model")
        except ValueError:
            lost = "model's tensors or names"
        if lost:
            raise WriteError(
                f"{target}: ONNX's text syntax cannot hold this model exactly; it would change "
                f"the {lost}. Write an .onnx file instead."
            )
        self.data = text.encode() + b"\n"
        self.size, self.files = len(self.data), [target]

    def write(self) -> None:
        write_file(self.files[0], [self.data])


def _meaning(message: Message) -> dict[str, object]:
    """A message's content, the same however its tensors and empty fields are spelt."""
    fields: dict[str, object] = {}
    for field, content in message.ListFields():
        if isinstance(content, Message):
            fields[field.name] = _meaning(content)
        elif field.message_type is not None:
            fields[field.name] = [_meaning(item) for item in content]
        elif content or field.containing_oneof:
            fields[field.name] = repr(content)
    if isinstance(message, pb.TensorProto):
        storage = TensorReader(Tokens(), ExternalFiles(None)).dense(message).storage
        if storage is not None:
            fields = {name: item for name, item in fields.items() if name not in DATA_FIELDS}
            fields["data"] = bytes(storage.read())
    if isinstance(message, pb.AttributeProto) and isinstance(tensor := fields.get("t"), dict):
        tensor.pop("name", None)
    return fields


def _difference(a: object, b: object, where: str) -> str | None:
    """The name of the first field that differs."""
    if isinstance(a, dict) and isinstance(b, dict):
        found = (_difference(a.get(key), b.get(key), f"{where}.{key}") for key in {**a, **b})
    elif isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        found = (_difference(a[k], b[k], f"{where}[{k}]") for k in range(len(a)))
    else:
        return None if a == b else where
    return next(filter(None, found), None)
