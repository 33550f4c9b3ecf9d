"""What a file says about its model besides the graph."""

from __future__ import annotations

from graphopt.formats.onnx.protos import pb
from graphopt.ir.model import Model

_FIELDS = (
    "ir_version",
    "producer_name",
    "producer_version",
    "domain",
    "model_version",
    "doc_string",
)


def metadata(model: Model) -> dict[str, str]:
    """The fields that are not empty. A user's own keys start with `metadata.`."""
    origin = model.origin
    found: dict[str, object] = {"name": model.graph.name}
    if isinstance(origin, pb.ModelProto):
        found |= {field: getattr(origin, field) for field in _FIELDS}
        found["graph doc_string"] = origin.graph.doc_string
        found |= {f"metadata.{entry.key}": entry.value for entry in origin.metadata_props}
        graph_entries = getattr(origin.graph, "metadata_props", ())
        found |= {f"graph metadata.{entry.key}": entry.value for entry in graph_entries}
    elif isinstance(origin, dict) and model.dialect.imperative:
        found |= {f"schemas.{key}": text for key, text in origin.get("schemas", {}).items()}
    elif isinstance(origin, dict):
        found |= origin
    return {key: str(item) for key, item in found.items() if item}
