"""FLORES-200 (NLLB Team et al., 2022; CC BY-SA 4.0), downloaded once into the cache."""

import io
import re
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path

from tokenmill.core.errors import DataError
from tokenmill.core.reporting import Reporter
from tokenmill.storage.downloads import cache_folder, download

NAME = "flores200"
TITLE = "FLORES-200 (NLLB Team et al., 2022; CC BY-SA 4.0)"
URL = "https://dl.fbaipublicfiles.com/nllb/flores200_dataset.tar.gz"
SHA256 = "b8b0b76783024b85797e5cc75064eb83fc5288b41e9654dabc7be6ae944011f6"

_SENTENCES = re.compile(r"(?:\./)?(?:\w+/)?(dev|devtest)/(\w+\.\1)", re.ASCII)
_REMEDY = "Check the network, or unpack a copy yourself and give its folder to --parallel."


def cached_folder() -> Path:
    """Return where it is, or will be once it is downloaded."""
    return cache_folder() / "parallel" / NAME


def flores_folder(reporter: Reporter) -> Path:
    folder = cached_folder()
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    reporter.note(f"Downloading {TITLE} into {folder}.")
    archive = download(URL, sha256=SHA256, remedy=_REMEDY)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        unpacked = Path(scratch, NAME)
        _unpack(archive, unpacked)
        try:
            unpacked.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process got there first.
                raise
    return folder


def _unpack(archive: bytes, folder: Path) -> None:
    """Copy out the sentence files alone, so that no link or path in the archive is followed."""
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as members:
            for member in members:
                match = _SENTENCES.fullmatch(member.name)
                if match and member.isfile() and (source := members.extractfile(member)):
                    (folder / match[1]).mkdir(parents=True, exist_ok=True)
                    with (folder / match[1] / match[2]).open("wb") as target:
                        shutil.copyfileobj(source, target)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise DataError(f"{URL} is not a sound archive ({error}).", _REMEDY) from error
    if not folder.is_dir():
        raise DataError(f"{URL} holds no dev or devtest sentences.", _REMEDY)
