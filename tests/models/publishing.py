"""Archives in the published layouts, and a server on loopback for them and for a mock hub."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

WEIGHTS = "exp/chunk_conformer/checkpoints/avg_10.pdparams"
COMMIT = "c0" * 20


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths if "expected" not in p.parts}


def packed(files, suffix=".tar.gz"):
    """A value is a file's bytes, or a tar member's type and link target."""
    data = io.BytesIO()
    if suffix == ".zip":
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return data.getvalue()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (member.type, member.linkname), content = content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def edited(files, name="model.yaml", **changes):
    return files | {name: yaml.safe_dump(yaml.safe_load(files[name]) | changes).encode()}


def for_the_command_line(files, weights=WEIGHTS):
    """All that PaddleSpeech's command can open from any folder: a yaml that needs no other file."""
    steps = yaml.safe_load(files["conf/preprocess.yaml"])
    steps["process"][0]["dither"] = True
    steps["process"][1]["cmvn_path"] = json.loads(files["data/mean_std.json"])
    return edited(
        {"model.yaml": files["model.yaml"], weights: files[WEIGHTS]},
        vocab_filepath=files["data/lang_word/vocab.txt"].decode().split(),
        preprocess_config=steps,
        input_dim=80,
        output_dim=100,
        cmvn_path="data/cmvn.ark",
        decode={"decoding_method": "attention", "beam_size": 7, "lang_model_path": "x", "beta": 1},
    )


def of_2021(files):
    model = yaml.safe_load(files["model.yaml"])
    network = {key: model[key] for key in model if key.endswith(("coder", "coder_conf"))}
    network["model_conf"] = model["model_conf"] | {"ctc_dropoutrate": 0.0}
    collator = {key: model[key] for key in ("vocab_filepath", "unit_type", "feat_dim")}
    sections = {
        "model": network,
        "collator": collator | {"augmentation_config": "conf/preprocess.yaml", "raw_wav": True},
        "data": {"train_manifest": "data/manifest.train"},
        "training": {"n_epoch": 240},
        "decoding": {"batch_size": 128, "alpha": 2.5, "decoding_method": "attention"},
    }
    return as_recipe(files) | {"conf/chunk_conformer.yaml": yaml.safe_dump(sections).encode()}


def as_recipe(files):
    return {n.replace("model.yaml", "conf/chunk_conformer.yaml"): x for n, x in files.items()}


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.requests, self.cut_off = {}, [], set()
        self.may_go_on = threading.Event()
        self.may_go_on.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """Clients are killed on purpose."""

    def add_repository(self, name, files, revision="main"):
        tree = []
        for path, data in files.items():
            self.pages[f"/{name}/resolve/{COMMIT}/{path}"] = data
            blob = hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
            tree.append({"type": "file", "path": path, "size": len(data), "oid": blob})
            if len(data) > 1e6:
                digest = hashlib.sha256(data).hexdigest()
                tree[-1]["lfs"] = {"oid": digest, "size": len(data), "pointerSize": 130}
        siblings = [{"rfilename": each["path"], "size": each["size"]} for each in tree]
        about = json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode()
        self.pages[f"/api/models/{name}/tree/{COMMIT}"] = json.dumps(tree).encode()
        for each in (revision, COMMIT):
            self.pages[f"/api/models/{name}/revision/{each}"] = about


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.page = self.path.partition("?")[0]
        self.server.requests.append(self.page)
        self.body = self.server.pages.get(self.page, b"")
        self.send_response(200 if self.page in self.server.pages else 404)
        self.send_header("Content-Length", len(self.body))
        self.send_header("ETag", f'"{hashlib.sha256(self.body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body[: len(self.body) // 2])
        if self.page not in self.server.cut_off:
            self.server.may_go_on.wait(30)
            self.wfile.write(self.body[len(self.body) // 2 :])

    def log_message(self, *_):
        pass
