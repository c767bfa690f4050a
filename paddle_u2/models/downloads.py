"""Fills the cache of models from archives, PaddleSpeech's server and Hugging Face."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from filelock import FileLock
from tqdm import tqdm

from paddle_u2.errors import UserError
from paddle_u2.files import atomic
from paddle_u2.models.archives import MAX_BYTES, MAX_FILES, unpack
from paddle_u2.models.published import ARCHIVE_SUFFIXES, RECIPE_WEIGHTS
from paddle_u2.models.releases import model_cache

log = logging.getLogger(__name__)
progress_bar: Any = partial(tqdm, leave=False, disable=None)  # shown on a terminal only

TIMEOUT_SECONDS = 15
MARKS = ("model.yaml", "train.yaml", "final.zip")  # of a top folder; the last two are WeNet's


def from_archive(archive: Path) -> Path:
    digest = hashlib.sha256()
    with archive.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return _cached(archive.name, digest.hexdigest()[:16], lambda draft: unpack(archive, draft))


def from_tag(tag: Mapping[str, str]) -> Path:
    url, name = tag["url"], Path(tag["url"]).name

    def download(draft: Path) -> None:
        import pooch

        log.info("Downloading %s, once.", url)
        pooch.get_logger().setLevel(logging.WARNING)
        with TemporaryDirectory(dir=draft) as scratch:
            try:
                with progress_bar(total=1, unit="B", unit_scale=True) as bar:
                    get = pooch.HTTPDownloader(bar, chunk_size=1 << 16, timeout=TIMEOUT_SECONDS)
                    pooch.retrieve(url, f"md5:{tag['md5']}", name, scratch, downloader=get)
            except (OSError, ValueError) as error:
                mend = "try again, or get it another way and pass the file as --model"
                raise UserError(f"cannot download {url} ({_cause(error)}); {mend}") from None
            unpack(Path(scratch, name), draft)

    return _cached(name, tag["md5"][:16], download) / tag["weights"]


def from_hub(repository: str, revision: str) -> Path:
    def download(draft: Path) -> None:
        from huggingface_hub import HfApi

        hub = HfApi()
        try:
            about = hub.model_info(
                repository, revision=revision, timeout=TIMEOUT_SECONDS, files_metadata=True
            )
            sizes = {Path(each.rfilename): each.size or 0 for each in about.siblings or ()}
            archives = [path for path in sizes if path.name.lower().endswith(ARCHIVE_SUFFIXES)]
            packed = not any(path.name in MARKS or path.match(RECIPE_WEIGHTS) for path in sizes)
            if packed and len(archives) != 1:
                raise ValueError("it holds no model.yaml, no train.yaml and no single archive")
            if sum(sizes.values()) > MAX_BYTES or len(sizes) > MAX_FILES:
                raise ValueError(f"it is over {MAX_BYTES >> 30} GB or {MAX_FILES} files")
            log.info("Downloading %s from Hugging Face, once.", repository)
            hub.snapshot_download(
                repository, revision=about.sha, local_dir=draft, tqdm_class=progress_bar
            )
            checked = hub.verify_repo_checksums(repository, revision=about.sha, local_dir=draft)
            for path in [*checked.missing_paths, *(each["path"] for each in checked.mismatches)]:
                raise ValueError(f"{path} does not match its checksum")
        except Exception as error:  # those of the hub's HTTP client share no base with its own
            raise UserError(
                f"there is no model at {repository}, and Hugging Face gave none ({_cause(error)}); "
                "check the name, the network and, for a private repository, HF_TOKEN"
            ) from None
        if packed:
            unpack(draft / archives[0], draft)
            (draft / archives[0]).unlink()

    return _cached(repository, revision, download)


def _cached(name: str, version: str, fill: Callable[[Path], None]) -> Path:
    """The model's top folder. An entry is there whole or not at all, and never changes."""
    entry = model_cache() / quote(f"{name}@{version}".replace("/", "+"), safe="@+")[-200:]
    if not entry.exists():
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{entry}.lock"):
            for abandoned in entry.parent.glob(f".????????.{entry.name}"):  # by a killed process
                shutil.rmtree(abandoned)
            if not entry.exists():
                with atomic(entry) as draft:
                    draft.mkdir()
                    fill(draft)
                    _top_folder(draft, name)
    return _top_folder(entry, name)


def _top_folder(entry: Path, name: str) -> Path:
    files = sorted(entry.rglob("*"), key=lambda path: len(path.parts))
    tops = [path.parent for path in files if path.name.lower() in MARKS]
    tops = tops or [path.parents[3] for path in files if path.match(RECIPE_WEIGHTS)]
    suffixes = {path.suffix.lower() for path in files}
    exported = any((top / "export.json").exists() for top in tops[:1])
    if ".pdiparams" in suffixes and (exported or ".pdparams" not in suffixes):
        # Never run: Paddle's graphs have operators that read and write files.
        raise UserError(f"{name} is a static Paddle graph; give the release of its checkpoint")
    if not tops or not all(top.is_relative_to(tops[0]) for top in tops):
        count = "several models; unpack it and give the folder of one" if tops else "no U2 model"
        raise UserError(f"{name} holds {count}")
    return tops[0]


def _cause(error: BaseException) -> str:
    """The first line of the innermost error, without the clients' wrapping."""
    while error.__context__ and not error.__suppress_context__:
        error = error.__context__
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
