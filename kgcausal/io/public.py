"""Public data sets by name: downloaded once from their publishers, and checked."""

from __future__ import annotations

import os
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from kgcausal.base.errors import DataError


@dataclass(frozen=True)
class PublicSet:
    url: str
    checksum: str
    mark: str  # a file in the folder that holds the data
    terms: str


_GROUPLENS = "https://files.grouplens.org/datasets/movielens"
_MOVIELENS = (
    "MovieLens is from GroupLens, for research: no commercial use without their permission, and no "
    "redistribution. Cite Harper and Konstan (2015). The README beside the data has the full terms."
)
PUBLIC_SETS = {
    "movielens-100k": PublicSet(
        f"{_GROUPLENS}/ml-100k.zip", "md5:0e33842e24a9c977be4e0107933c0723", "u.data", _MOVIELENS
    ),
    "movielens-1m": PublicSet(
        f"{_GROUPLENS}/ml-1m.zip",
        "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        "ratings.dat",
        _MOVIELENS,
    ),
    "coat": PublicSet(
        "https://www.cs.cornell.edu/~schnabts/mnar/coat.zip",
        "sha256:6073d0b515ed1f6e830e4fead66dc76ad7991a7553eaa58e228b234a9d19daed",
        "train.ascii",
        "Coat is under CC BY-NC: no commercial use. Cite Schnabel et al. (2016).",
    ),
}
_ALIASES = {"ml-100k": "movielens-100k", "ml-1m": "movielens-1m"}


def fetch(name: str) -> Path:
    """The folder that holds a public set, in KGCAUSAL_CACHE or else the user's cache.

    KGCAUSAL_MIRROR names another address to get the same zip files from.
    """
    if (known := _ALIASES.get(name, name)) not in PUBLIC_SETS:
        raise DataError(f"{name} does not exist, and is no public set ({', '.join(PUBLIC_SETS)})")
    import pooch

    cache = Path(os.environ.get("KGCAUSAL_CACHE") or pooch.os_cache("kgcausal"))
    if not (folder := cache / known).is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / f".{known}.lock"):
            if not folder.is_dir():
                _download(PUBLIC_SETS[known], folder)
    return folder


def _download(public: PublicSet, folder: Path) -> None:
    """The folder appears only once it is whole."""
    import pooch

    url = public.url
    if mirror := os.environ.get("KGCAUSAL_MIRROR"):
        url = f"{mirror.rstrip('/')}/{url.rpartition('/')[2]}"
    print(f"Downloading {url} to {folder}. {public.terms}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        archive = Path(scratch, "data.zip")
        try:
            pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30)(url, archive, None)
        except OSError as error:
            raise DataError(
                f"cannot download {url}: {error}. Unzip a copy, and load its folder"
            ) from None
        algorithm, _, expected = public.checksum.partition(":")
        if (found := pooch.file_hash(archive, algorithm)) != expected:
            raise DataError(
                f"{url} has the {algorithm} checksum {found}, not {expected}: nothing is kept"
            )
        with zipfile.ZipFile(archive) as files:
            files.extractall(unpacked := Path(scratch, "files"))
        min(unpacked.rglob(public.mark), key=lambda path: len(path.parts)).parent.rename(folder)
