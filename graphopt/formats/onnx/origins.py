"""What the reader attaches to the IR so that the writer can restore everything else."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from graphopt.formats.onnx.protos import pb
from graphopt.formats.onnx.wire import Payload
from graphopt.ir.graph import Attributes
from graphopt.ir.types import Type


class TensorOrigin(NamedTuple):
    proto: pb.TensorProto
    #: The encoded data, if it was left in the model file.
    lifted: Payload | None


class NodeOrigin(NamedTuple):
    proto: pb.NodeProto
    #: The fields as they were read. What still is the same object need not be encoded again.
    op: str
    name: str
    attrs: Attributes


@dataclass(slots=True)
class ValueOrigin:
    """The declarations of one value, each with its position in the list that held it."""

    type: Type | None = None
    as_input: tuple[int, pb.ValueInfoProto] | None = None
    as_output: list[tuple[int, pb.ValueInfoProto]] = field(default_factory=list)
    as_info: list[tuple[int, pb.ValueInfoProto]] = field(default_factory=list)


class BlockOrigin(NamedTuple):
    proto: pb.GraphProto | pb.FunctionProto
    #: Entries of `value_info` that describe no value of the block.
    strays: list[tuple[int, pb.ValueInfoProto]]
