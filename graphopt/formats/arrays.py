"""Zip archives of NumPy arrays. No size that such a file states is trusted with an allocation."""

from __future__ import annotations

import io
import zipfile
import zlib
from tokenize import TokenError

import numpy as np

from graphopt.errors import ReadError
from graphopt.ir.storage import Array

#: What an archive may unpack to.
MAX_BYTES = 1 << 32
#: What zipfile and NumPy raise for damage, encryption and features that they lack.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    SyntaxError,
    TokenError,
    LookupError,
    TypeError,
    ValueError,
    ArithmeticError,
)


def check_archive(archive: zipfile.ZipFile, source: object) -> None:
    members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise ReadError(f"{source}: it may unpack to {MAX_BYTES >> 30} GiB at most.")
    # With the other methods, zipfile puts no bound on what one read unpacks.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("a member is neither stored nor deflated")


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as stream:
        return stream.read(archive.getinfo(name).file_size)


def read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Pickled objects are refused, since loading them can run code."""
    npy, data = np.lib.format, read_member(archive, name)
    stream = io.BytesIO(data)
    is_first = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, column_major, dtype = read_header(stream)
    if dtype.kind not in "biufcSU":
        raise ValueError(f"'{name}' has the type {dtype}")
    flat = np.frombuffer(data, dtype, offset=stream.tell())
    return flat.reshape(shape, order="F" if column_major else "C").copy()
