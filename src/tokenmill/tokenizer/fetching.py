"""Download a tokenizer once, then serve it from the cache without asking the network again."""

import shutil
import tempfile
import warnings
from contextlib import suppress
from fnmatch import filter as matching
from pathlib import Path
from urllib.parse import quote

from tokenmill.core.errors import TokenmillError, TokenmillWarning
from tokenmill.storage.downloads import TIMEOUT_SECONDS, cache_folder, download
from tokenmill.tokenizer.config import CONFIG_FILE, CONFIG_FILES, TEMPLATE_FILE, TokenizerConfig
from tokenmill.tokenizer.folders import USUAL_NAMES, read_file, read_folder, vocabulary_among
from tokenmill.tokenizer.names import KNOWN_NAMES, KnownName
from tokenmill.tokenizer.sentencepiece_model import MODEL_FILE
from tokenmill.tokenizer.tiktoken_ranks import fetch_encoding

# Marks a copy that was compared with the Hub's list of files.
_COMPLETE = ".complete"


def is_cached(known: KnownName) -> bool:
    folder = _cached_folder(known)
    if known.origin == "hub":
        return (folder / _COMPLETE).exists() or (folder / CONFIG_FILE).exists()
    return known.origin == "built in" or folder.is_dir()


def fetch(known: KnownName) -> dict[str, bytes]:
    folder = _cached_folder(known)
    if is_cached(known):
        return read_folder(folder)
    is_complete = True
    if known.origin == "hub":
        files, is_complete = _fetch_from_hub(known.address)
    elif known.origin == "tiktoken":
        files = fetch_encoding(known.address)
    else:
        remedy = "Check the network, or download the file yourself and give its path."
        files = {MODEL_FILE: download(known.address, sha256=known.sha256, remedy=remedy)}
    # A read-only cache, or another process that got there first, costs only a later download.
    if is_complete and not is_cached(known):
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            _store(files | {_COMPLETE: b""}, folder)
    return files


def _cached_folder(known: KnownName) -> Path:
    return cache_folder() / "tokenizers" / quote(known.sha256 or known.address, safe="@")


def _store(files: dict[str, bytes], folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(dir=folder.parent, prefix=".partial-"))
    try:
        for name, data in files.items():
            (partial / name).parent.mkdir(exist_ok=True)
            (partial / name).write_bytes(data)
        partial.chmod(0o755)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _fetch_from_hub(address: str) -> tuple[dict[str, bytes], bool]:
    """Return the files, and whether the Hub confirmed that they are all."""
    from huggingface_hub import HfApi, hf_hub_download

    repository, _, named = address.partition("@")
    revision = named or None
    try:
        # Without this list, a download that cannot reach the Hub gives whatever is in its cache.
        listed = HfApi().model_info(repository, revision=revision, timeout=TIMEOUT_SECONDS)
        names = [file.rfilename for file in listed.siblings or ()]
        usable = [
            n for n in names if n in USUAL_NAMES or n.endswith(".tiktoken") or ".model.v" in n
        ]
        vocabulary = vocabulary_among([name for name in usable if "/" not in name], repository)
        configs = [name for each in CONFIG_FILES for name in matching(names, each)]
        # One by one, since a snapshot needs a second listing, which not every mirror serves.
        for name in [*configs, vocabulary]:
            path = Path(str(hf_hub_download(repository, name, revision=revision)))
        if not all((path.parent / name).is_file() for name in configs):
            raise TokenmillError(
                f"{repository} changed while its files were downloaded.", "Run this again."
            )
        return read_file(path, with_configs=True), True
    except TokenmillError:
        raise
    except Exception as error:  # The client lets its HTTP library's own errors through.
        if files := _from_hub_cache(repository, revision):
            return files, False
        raise _refusal(repository, named, error) from error


def _from_hub_cache(repository: str, revision: str | None) -> dict[str, bytes] | None:
    """Read what other programs have downloaded, unless it is plainly only a part."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        # Each is a path, a mark that the repository has no such file, or None if nobody has asked.
        known = {
            name: try_to_load_from_cache(repository, name, revision=revision)
            for name in (*USUAL_NAMES, CONFIG_FILE, TEMPLATE_FILE)
        }
    except errors.HFValidationError:
        return None
    paths = [path for name in USUAL_NAMES if isinstance(path := known[name], str)]
    if not paths or known[CONFIG_FILE] is None:
        return None
    files = read_file(Path(paths[0]))
    if known[TEMPLATE_FILE] is None and not TokenizerConfig(repository, files).chat_templates():
        warnings.warn(
            f"The Hub did not serve {repository}, and the copy in its cache has no chat template. "
            "If the model has one, run this again when the Hub can be reached.",
            TokenmillWarning,
            stacklevel=2,
        )
    return files


def _refusal(repository: str, revision: str, error: Exception) -> TokenmillError:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return TokenmillError(
            f"{repository} is a gated repository.",
            f"Accept its terms at https://huggingface.co/{repository}, then log in with "
            "`hf auth login` or set HF_TOKEN.",
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return TokenmillError(
            f'{repository} has no revision "{revision}".', "Name a branch, a tag or a commit."
        )
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return TokenmillError(
            f"{repository} is neither a path here nor a repository on the Hugging Face Hub.",
            f"Check the spelling; a private one needs HF_TOKEN. Names: {', '.join(KNOWN_NAMES)}.",
        )
    cause = str(error.__cause__ or error).strip().split("\n")[0]
    return TokenmillError(
        f"{repository} is not a path here, no cache has both its vocabulary and its {CONFIG_FILE}, "
        f"and the Hub did not serve it ({cause}).",
        "Check the name, the network and HF_TOKEN, or give the path of a downloaded copy.",
    )
