"""Recognises the files that people most often mistake for a model."""

from __future__ import annotations

import re
from pathlib import Path

LFS_REMEDY = "a Git LFS pointer, not the file itself. Fetch it with 'git lfs pull'."

_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as a checkpoint. For a TorchScript archive, "
    "use 'graphopt import'",
    b"\x1f\x8b": "a gzip archive",
    b"\x89HDF": "an HDF5 file",
    b"\x89PNG": "a PNG image",
    b"GGUF": "a GGUF model",
    b"\x80\x02": "a Python pickle",
    b"\x80\x04": "a Python pickle",
    b"\x93NUMPY": "a NumPy array",
    b"<!doctype html": "a web page, probably from a failed download",
    b"<html": "a web page, probably from a failed download",
}
_FLATBUFFERS = {b"ORTM": "an ONNX Runtime (.ort) model", b"TFL3": "a TensorFlow Lite model"}
_GRAPH_MARK = re.compile(rb'"format"\s*:\s*"graphopt\.torchscript"')
_WINDOW = 1 << 16


def mentions_a_graph(path: Path) -> bool:
    """Whether a JSON file is meant to be a model, judged by its two ends."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            ends = file.read(_WINDOW)
            file.seek(max(path.stat().st_size - _WINDOW, len(ends)))
            ends += file.read()
    except OSError:
        return False
    return bool(_GRAPH_MARK.search(ends.replace(b"\0", b"")))


def is_lfs_pointer(start: bytes) -> bool:
    return start.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs.")


def foreign_kind(start: bytes) -> str | None:
    """What a file that begins with these bytes is, if it is plainly something else."""
    for signature, kind in _SIGNATURES.items():
        if start.lstrip().lower().startswith(signature.lower()):
            return kind
    return _FLATBUFFERS.get(start[4:8])
