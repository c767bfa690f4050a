"""Reads an ARPA language model into a trie of n-grams, and keeps large ones in the cache."""

import gzip
import hashlib
import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from paddle_u2.errors import UserError
from paddle_u2.files import atomic
from paddle_u2.machine import cache_folder
from paddle_u2.search.trie import Trie, sealed

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 20  # also the longest line, and the longest text before the n-grams
MAX_COMPRESSION = 50  # real models shrink to a third or a fifth
MAX_NGRAMS = 500_000_000
MAX_ORDER = 100
NEVER = -99.0  # the format's log10 of zero
MIN_CACHED_BYTES = 1 << 20
SLOW_BYTES = 30 << 20  # takes seconds to read
CACHE_VERSION = 1

DATA = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*\\data\\((?:\s*ngram +\d+ *= *\d{1,18}\s)+)", re.M)
HEADING = re.compile(rb"\\(?:(\d{1,9})-grams:|end\\)")


def load_arpa(path: Path) -> tuple[list[str], np.ndarray]:
    """The words, and a trie of their numbers: `score` is a log10 probability, `extra` a back-off.

    A context that the file does not list as an n-gram has the score NaN.
    """
    try:
        if not path.is_file():
            raise UserError(f"there is no file {path}; a language model is an ARPA file")
        stat = path.stat()
        name = hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]
        version = f"{CACHE_VERSION}-{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
        cached = cache_folder() / "lm" / f"{name}-{version}.npy"
        with suppress(OSError, ValueError, EOFError), cached.open("rb") as file:
            mapped = np.lib.format.open_memmap(cached, "r")
            file.seek(mapped.offset + mapped.nbytes)
            return np.load(file).tobytes().decode().split(" "), np.asarray(mapped)
        if stat.st_size >= SLOW_BYTES:
            log.info("Reading %s into the cache, once.", path)
        words, nodes = _read(path)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    if stat.st_size >= MIN_CACHED_BYTES:
        with suppress(OSError):  # without a cache it only loads more slowly
            for outdated in cached.parent.glob(f"{name}-*"):
                outdated.unlink()
            with atomic(cached) as draft, draft.open("wb") as output:
                np.save(output, nodes)
                np.save(output, np.frombuffer(words.encode(), np.uint8))
    return words.split(" "), sealed(nodes)


def _read(path: Path) -> tuple[str, np.ndarray]:
    words, grams, numbers = _parse(path)
    columns = (np.concatenate([each[:, n] for each in grams[n:]]) for n in range(len(grams)))
    trie = Trie.from_columns(len(numbers), columns)
    grams.clear()
    trie.nodes["score"] = np.nan
    trie.nodes["score"][trie.ends], trie.nodes["extra"][trie.ends] = numbers.T
    trie.nodes["extra"][trie.levels[-1]] = 0
    trie.link_suffixes()
    return b" ".join(words).decode(errors="replace"), trie.nodes


def _parse(path: Path) -> tuple[list[bytes], list[np.ndarray], np.ndarray]:
    """The words, each order's n-grams [count, order], and the numbers [count, 2] of them all."""
    ids: dict[bytes, int] = {}
    grams: list[list[np.ndarray]] = []
    numbers, counts = [], list[int]()
    line = 1
    for block in _blocks(path):
        start = 0
        if not counts:
            counts, start = _header(block, path)
            line += block.count(b"\n", 0, start)
        headings = (each for each in HEADING.finditer(block, start) if _starts_line(each))
        for heading in [*headings, None]:
            text = block[start : heading.start() if heading else None]
            if grams:
                gram, number = _entries(text, len(grams), ids, path, line)
                grams[-1].append(gram)
                numbers.append(number)
            line += text.count(b"\n")
            if heading is None:
                break
            start, order = heading.end(), len(grams)
            if order and (found := sum(map(len, grams[-1]))) != counts[order - 1]:
                raise UserError(
                    f"{path}:{line}: the header promises {counts[order - 1]} {order}-grams, "
                    f"and there are {found}; build or copy the model again"
                )
            due = f"\\{order + 1}-grams:" if order < len(counts) else "\\end\\"
            if heading[0] != due.encode():
                raise UserError(f"{path}:{line}: expected {due} here, going by the header")
            if order == len(counts):
                return list(ids), list(map(np.concatenate, grams)), np.concatenate(numbers)
            grams.append([])
    raise UserError(f"{path}:{line}: the file ends before \\end\\; build or copy the model again")


def _blocks(path: Path) -> Iterator[bytes]:
    """Whole lines."""
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        while block := file.read(BLOCK_BYTES):
            if file.tell() > BLOCK_BYTES + MAX_COMPRESSION * raw.tell():
                raise UserError(
                    f"{path} grows over {MAX_COMPRESSION} times; if it is an ARPA file, gunzip it"
                )
            if len(rest := file.readline(BLOCK_BYTES)) == BLOCK_BYTES:
                raise UserError(f"{path} has a line of over {BLOCK_BYTES} bytes; give an ARPA file")
            yield block + rest


def _header(block: bytes, path: Path) -> tuple[list[int], int]:
    """How many n-grams each order has, and where the header ends."""
    if not (data := DATA.search(block)):
        raise UserError(
            f"{path} has no \\data\\ header with counts; give an ARPA file, plain or gzipped "
            "(for a KenLM binary, the one that it was built from)"
        )
    counts = [int(count) for count in re.findall(rb"= *(\d+)", data[1])]
    if not counts[0] or sum(counts) > MAX_NGRAMS or len(counts) > MAX_ORDER:
        raise UserError(
            f"{path} must have from 1 to {MAX_NGRAMS} n-grams, of order {MAX_ORDER} at most"
        )
    return counts, data.end()


def _starts_line(match: re.Match[bytes]) -> bool:
    before = match.string[max(match.start() - 80, 0) : match.start()]
    return not before.rpartition(b"\n")[2].strip()


def _entries(
    text: bytes, order: int, ids: dict[bytes, int], path: Path, line: int
) -> tuple[np.ndarray, np.ndarray]:
    """The word numbers, and the probability and back-off, of lines. 1-grams are added to `ids`."""
    fields, codes = np.array(text.split(), object), np.frombuffer(b" " + text + b"\n", np.uint8)
    blank = (codes == 32) | ((codes >= 9) & (codes <= 13))
    stops = np.flatnonzero(blank[:-1] & ~blank[1:]).searchsorted(np.flatnonzero(codes == 10))
    sizes = np.diff(stops, prepend=0)
    firsts, sizes = (stops - sizes)[sizes > 0], sizes[sizes > 0]
    backs_off, numbers = sizes == order + 2, np.zeros((len(sizes), 2))
    cause = f"expected a log10 probability, {order} word(s) and perhaps a back-off weight"
    try:
        if (backs_off | (sizes == order + 1)).all():
            numbers[:, 0] = fields[firsts]
            numbers[backs_off, 1] = fields[firsts[backs_off] + order + 1]
            words = fields[firsts[:, None] + np.arange(1, order + 1)].ravel().tolist()
            for word in words if order == 1 else ():
                ids.setdefault(word, len(ids))
            grams = np.fromiter(map(ids.__getitem__, words), np.int32, len(words))
            if (numbers < [1, -NEVER]).all():  # rounding leaves some tools' scores just over 0
                return grams.reshape(-1, order), numbers.clip(NEVER).astype(np.float32)
    except KeyError as error:
        cause = f"{error.args[0][:40].decode(errors='replace')!r} is not among the 1-grams"
    except ValueError:
        pass
    if middle := text.find(b"\n", 0, -1) + 1:  # halves, until one line is left to blame
        middle = text.rfind(b"\n", 0, len(text) // 2) + 1 or middle
        _entries(text[:middle], order, ids, path, line)
        _entries(text[middle:], order, ids, path, line + text.count(b"\n", 0, middle))
    raise UserError(f"{path}:{line}: {cause}")
