"""Declared types, to and from TypeProto."""

from __future__ import annotations

from graphopt.formats.onnx.protos import pb
from graphopt.ir.types import DeclaredDim, DType, NamedType, TensorType, Type

_UNKNOWN = NamedType("?")


def decode_type(proto: pb.TypeProto) -> Type | None:
    match proto.WhichOneof("value"):
        case "tensor_type":
            return _decode_tensor(proto.tensor_type)
        case "sparse_tensor_type":
            return NamedType("Sparse", (_decode_tensor(proto.sparse_tensor_type),))
        case "sequence_type":
            return NamedType("Sequence", (decode_type(proto.sequence_type.elem_type) or _UNKNOWN,))
        case "optional_type":
            return NamedType("Optional", (decode_type(proto.optional_type.elem_type) or _UNKNOWN,))
        case "map_type":
            key = TensorType(DType(proto.map_type.key_type))
            return NamedType("Map", (key, decode_type(proto.map_type.value_type) or _UNKNOWN))
        case "opaque_type":
            return NamedType("Opaque")
    return None


def _decode_tensor(proto: pb.TypeProto.Tensor | pb.TypeProto.SparseTensor) -> TensorType:
    shape = tuple(map(_decode_dim, proto.shape.dim)) if proto.HasField("shape") else None
    return TensorType(DType(proto.elem_type), shape)


def _decode_dim(dim: pb.TensorShapeProto.Dimension) -> DeclaredDim:
    return dim.dim_value if dim.HasField("dim_value") else str(dim.dim_param) or None


def encode_type(type: Type, proto: pb.TypeProto) -> None:
    """Make `proto` say `type`, keeping the denotations that it has."""
    if isinstance(type, TensorType):
        _encode_tensor(type, proto.tensor_type)
    elif type.name == "Sequence":
        encode_type(type.parts[0], proto.sequence_type.elem_type)
    elif type.name == "Optional":
        encode_type(type.parts[0], proto.optional_type.elem_type)
    elif type.name == "Map" and isinstance(key := type.parts[0], TensorType):
        proto.map_type.key_type = key.dtype
        encode_type(type.parts[1], proto.map_type.value_type)


def _encode_tensor(type: TensorType, proto: pb.TypeProto.Tensor) -> None:
    if type.dtype:
        proto.elem_type = type.dtype
    if type.shape is None or len(type.shape) != len(proto.shape.dim):
        proto.ClearField("shape")
    if type.shape is None:
        return
    proto.shape.SetInParent()
    dims = list(proto.shape.dim) or [proto.shape.dim.add() for _ in type.shape]
    for dim, size in zip(dims, type.shape, strict=True):
        if isinstance(size, int):
            dim.dim_value = size
        elif size is None:
            dim.ClearField("value")
        else:
            dim.dim_param = size
