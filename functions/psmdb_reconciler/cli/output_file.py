"""Writing the file that --output-file names."""

import os
from pathlib import Path
from tempfile import NamedTemporaryFile

from .stop import Stop


def write_privately(path: Path, content: bytes) -> None:
    """Readable by its owner alone. An earlier file stays whole until the new one is."""
    try:
        target = path.resolve()
        if target.exists() and not target.is_file():
            raise Stop(f"{path} is not a regular file")
        with NamedTemporaryFile(dir=target.parent, delete=False) as file:
            try:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
                os.replace(file.name, target)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except OSError as error:
        raise Stop(f"{path} was not written: {error.strerror}") from None
