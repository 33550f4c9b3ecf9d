"""Recognises the files that people most often mistake for a model."""

from __future__ import annotations

LFS_REMEDY = "a Git LFS pointer, not the file itself. Fetch it with 'git lfs pull'."

_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as a PyTorch or Keras checkpoint",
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


def is_lfs_pointer(start: bytes) -> bool:
    return start.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs.")


def foreign_kind(start: bytes) -> str | None:
    """What a file that begins with these bytes is, if it is plainly something else."""
    for signature, kind in _SIGNATURES.items():
        if start.lstrip().lower().startswith(signature.lower()):
            return kind
    return _FLATBUFFERS.get(start[4:8])
