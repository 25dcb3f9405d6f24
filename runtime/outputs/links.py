"""Where an output's name leads."""

import os
from pathlib import Path

_MOST_LINKS = 40  # as in Linux


def link_chain(path: Path) -> list[Path]:
    """The path, and each one that its symbolic links lead to. Their folders are resolved."""
    chain = [Path(os.path.realpath(path.parent), path.name)]
    while chain[-1].is_symlink() and len(chain) <= _MOST_LINKS:
        target = chain[-1].parent / chain[-1].readlink()
        chain.append(Path(os.path.realpath(target.parent), target.name))
    return chain


def descriptor_of(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout stands for. It may be a regular file that a shell appends to."""
    descriptors = Path("/dev/fd").resolve()
    numbers = (link.name for link in link_chain(path) if link.parent == descriptors)
    return next((int(number) for number in numbers if number.isdecimal()), None)


def is_stream(path: Path) -> bool:
    """Whether this is a device, a pipe or an open file, which is written to and never replaced."""
    return descriptor_of(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())
