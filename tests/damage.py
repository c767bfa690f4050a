"""Feeds one reader damaged files, in a process whose memory and time are capped.

usage: python -m tests.damage READER FOLDER COUNT, where FOLDER holds the unpacked format_1.tar.xz
"""

import copy
import gzip
import io
import json
import pickle
import random
import re
import resource
import sys
import zipfile
from pathlib import Path

import kaldiio
import numpy as np
import yaml

from paddle_u2.audio.cmvn import read_cmvn
from paddle_u2.errors import UserError
from paddle_u2.export.description import Description
from paddle_u2.models.checkpoints import list_checkpoints, read_weights
from paddle_u2.models.sources import open_model
from paddle_u2.models.torch_files import read_tensors
from paddle_u2.search.arpa import load_arpa
from tests.search.biased import arpa_text
from tests.torch_writer import write_state_dict

MAX_ADDRESS_SPACE, MAX_RESIDENT_KB, MAX_CPU_SECONDS = 16 << 30, 400_000, 120
ODD = [None, True, -1, 0, 3, 10**12, 10**400, 0.5, float("nan"), float("inf"), "", "x", "~x/y"]
ODD += ["a\0b", "é" * 300, "/dev/zero", ".", [], [[]], ["a"], [1], {}, {"a": {}}, [{"type": []}]]
rng = random.Random(0)


def with_other_bytes(data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) + 1)
        fill = rng.choice([rng.randbytes(1), rng.randbytes(4), b"\xff\xff\xff\x7f", b"9", b""])
        data[at : at + rng.choice([0, len(fill), len(fill), 3, len(data)])] = fill
    return bytes(data)


def with_another_value(values):
    node = values = copy.deepcopy(values)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list) and rng.random() < 0.8):
            node[key] = rng.choice(ODD)
            return values
        node = node[key]


def damaged_text(path, dump=json.dumps):
    data = path.read_bytes()
    values = yaml.safe_load(data) if path.suffix == ".yaml" else json.loads(data)
    while True:
        yield with_other_bytes(data)
        yield dump(with_another_value(values)).encode()


def damaged_archive(data):
    while True:
        yield with_other_bytes(data)
        with (
            zipfile.ZipFile(io.BytesIO(data)) as old,
            zipfile.ZipFile(new := io.BytesIO(), "w") as to,
        ):
            for number, name in enumerate(old.namelist()):
                to.writestr(name, old.read(name) if number else with_other_bytes(old.read(name)))
        yield new.getvalue()


def config(folder):
    path = folder / "exp" / "model.yaml"
    return (
        path,
        damaged_text(path, yaml.safe_dump),
        lambda: open_model(path.parent).decode_settings(),
    )


def pdparams(folder):
    path, arrays = folder / "a.pdparams", {"a": np.ones((2, 3), "f"), "b": ("b", np.arange(2))}
    files = [pickle.dumps(arrays, protocol) for protocol in (2, 3, 4, 5)]
    return path, iter(lambda: with_other_bytes(rng.choice(files)), None), lambda: read_weights(path)


def torch(folder):
    path = write_state_dict(folder / "a.pt", {"a": np.ones((2, 3)), "b": np.ones(2)})
    return path, damaged_archive(path.read_bytes()), lambda: read_tensors(path)


def cmvn(folder):
    path, ark, npz = folder / "exp" / "mean_std.json", io.BytesIO(), io.BytesIO()
    path.write_text('{"mean_stat": [1, 2], "var_stat": [3, 4], "frame_num": 2}')
    kaldiio.save_mat(ark, np.array([[1.0, 2, 2], [3, 4, 0]]))
    np.savez(npz, mean=np.ones(2), std=np.ones(2))
    kaldi = [ark.getvalue(), b"[ 1 2 2\n 3 4 0 ]"]
    kinds = [damaged_text(path), damaged_archive(npz.getvalue())]
    kinds.append(iter(lambda: with_other_bytes(rng.choice(kaldi)), None))
    next(kinds[0])
    return path, iter(lambda: next(rng.choice(kinds)), None), lambda: read_cmvn(path)


def export(folder):
    path = folder / "onnx" / "export.json"
    return path, damaged_text(path), lambda: Description.read(path.parent)


def epoch_record(folder):
    path = folder / "exp" / "checkpoints" / "149.json"
    return path, damaged_text(path), lambda: list_checkpoints(path.parent)


def arpa(folder):
    path, words = folder / "a.arpa", ["-1\t<s>\t-0.5", "-1\t</s>", "-0.7\ta\t-0.2", "-0.9\tb"]
    text = arpa_text(words, ["-0.1\t<s> a", "-0.3\ta b"]).encode()
    files = [text, text, gzip.compress(text, mtime=0), text.replace(b"=2", b"=400000000")]
    return path, iter(lambda: with_other_bytes(rng.choice(files)), None), lambda: load_arpa(path)


def main(reader, folder, count):
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS,) * 2)
    path, files, read = globals()[reader](Path(folder))
    faults, refused = {}, 0
    for _ in range(int(count)):
        path.write_bytes(data := next(files))
        try:
            read()
        except UserError as error:
            refused += 1
            if len(str(error)) > 2000:
                faults["a long message"] = str(error)[:200]
        except Exception as error:
            faults[repr(error)[:80]] = data[:300]
    assert not faults, "\n".join(f"{error} on {data}" for error, data in faults.items())
    assert refused > int(count) // 10
    # Not ru_maxrss, which starts at that of the parent process.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    assert int(peak) < MAX_RESIDENT_KB


if __name__ == "__main__":
    main(*sys.argv[1:])
