"""Writing a file whole or not at all. It has no name until it is complete, so a killed process leaves none of it."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from ..errors import InputError
from ..termination import signals_deferred
from .links import descriptor_of, is_stream, link_chain

_PRIVATE = 0o600
_ACL = "system.posix_acl_access"


@contextmanager
def open_output(path: Path, *, private: bool = False, noun: str = "file") -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block succeeds. Raises `InputError` if it cannot be written.

    It keeps the mode and the owner of the file that it replaces. Only its owner can read a new one that is `private`.
    """
    try:
        if is_stream(path):
            descriptor = descriptor_of(path)
            with path.open("wb") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
                yield stream
            return
        target = link_chain(path)[-1]
        target.parent.mkdir(parents=True, exist_ok=True)
        mode = _PRIVATE if private or target.exists() else 0o666
        with _unnamed_file(target.parent, mode) as file:
            yield file
            _give_name(file, target, mode)
    except BrokenPipeError:
        raise  # the reader has seen enough, which is no fault
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"cannot write the {noun} {path}: {cause}; make room there, or choose another name") from None


def write_outputs(files: Mapping[Path, bytes]) -> None:
    """`open_output` for files that belong together: none is replaced until all are written."""
    with ExitStack() as stack:
        for path, content in files.items():
            file = stack.enter_context(open_output(path))
            file.write(content)
            file.flush()
        with signals_deferred():
            stack.close()


def _unnamed_file(folder: Path, mode: int) -> IO[bytes]:
    with suppress(AttributeError, OSError):  # only Linux has these, and not on every file system
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "w+b")
    return tempfile.TemporaryFile(dir=folder)


def _give_name(file: IO[bytes], target: Path, mode: int) -> None:
    """A link cannot replace a file, so the complete file has a hidden name for a moment."""
    file.flush()
    os.fsync(file.fileno())
    partial = target.with_name(f".{target.name}.partial")
    with signals_deferred():
        partial.unlink(missing_ok=True)
        try:
            _link_or_copy(file, partial, mode)
            if target.exists():
                keep_access(partial, target)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _link_or_copy(file: IO[bytes], path: Path, mode: int) -> None:
    try:
        # Only with a folder's descriptor does `os.link` follow the link in /proc. An absolute path ignores it.
        os.link(f"/proc/self/fd/{file.fileno()}", path, src_dir_fd=file.fileno())
    except (OSError, NotImplementedError):
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as copy:
            file.seek(0)
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())


def keep_access(new: Path, old: Path) -> None:
    """Give a file the owner and the permissions of the one that it replaces, or narrower ones."""
    before = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, before.st_gid)
            os.chown(new, before.st_uid, -1)
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.removexattr(new, _ACL)  # inherited from the folder
        with suppress(OSError):
            os.setxattr(new, _ACL, os.getxattr(old, _ACL))
    mode = stat.S_IMODE(before.st_mode)
    if new.stat().st_gid != before.st_gid:
        mode &= ~stat.S_IRWXG  # these rights were meant for another group
    with suppress(PermissionError):  # a file system without modes
        new.chmod(mode)
