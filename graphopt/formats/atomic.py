"""Writing files so that each appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graphopt.errors import WriteError
from graphopt.ir.storage import Bytes


class Staging:
    """Temporary files beside a target. Those that are not published are removed at the end."""

    def __init__(self, target: Path) -> None:
        self.target = target
        self.pending: set[Path] = set()

    def reserve(self) -> Path:
        path = self.target.with_name(f".graphopt-{os.urandom(6).hex()}.tmp")
        self.pending.add(path)
        return path

    def write(self, chunks: Iterable[Bytes]) -> Path:
        path = self.reserve()
        with path.open("xb") as file:
            for chunk in chunks:
                file.write(chunk)
            # Waiting for the disk is slow, and needed only if a power cut could cost an old file.
            if self.target.exists():
                file.flush()
                os.fsync(file.fileno())
        return path

    def publish(self, staged: Path, final: Path) -> None:
        if final.exists() and not final.is_symlink():
            shutil.copymode(final, staged)
        staged.replace(final)
        self.pending.discard(staged)


def check_target(target: Path) -> None:
    """Refuse a target that plainly cannot be written, before any work is spent on it."""
    try:
        os.lstat(target)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise WriteError(f"{target}: cannot write: {error.strerror}.") from error
    if os.path.isdir(target):
        raise WriteError(f"{target}: cannot write, because it is a folder. Name a file.")
    if os.path.exists(target) and not os.path.isfile(target):
        raise WriteError(f"{target}: cannot write, because it is not a regular file.")
    if not os.path.isdir(target.parent):
        raise WriteError(f"{target}: cannot write, because there is no folder '{target.parent}'.")
    if not os.access(target.parent, os.W_OK):
        raise WriteError(f"{target}: cannot write, because its folder is read-only.")


@contextmanager
def staging(target: Path) -> Iterator[Staging]:
    check_target(target)
    stage = Staging(target)
    try:
        yield stage
    except OSError as error:
        raise WriteError(f"{target}: cannot write: {error.strerror}.") from error
    finally:
        for path in stage.pending:
            if os.path.lexists(path):
                path.unlink()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until a few quick steps are all done."""
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if on_main_thread and signal.getsignal(number) is not None
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def write_file(target: Path, chunks: Iterable[Bytes]) -> None:
    with staging(target) as stage:
        stage.publish(stage.write(chunks), target)
