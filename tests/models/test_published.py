import hashlib
import json
import os
import pickle
import pty
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from paddle_u2.cli.main import main
from paddle_u2.data.features import load_features
from paddle_u2.data.manifest import read_manifest
from paddle_u2.engines.loading import load_model
from paddle_u2.errors import UserError
from paddle_u2.models import downloads, published
from paddle_u2.models.releases import MODEL_KEYS, model_cache
from paddle_u2.models.sources import open_model
from paddle_u2.search.recognize import recognize
from paddle_u2.text.tokenizer import Tokenizer
from tests.models.publishing import (
    COMMIT,
    WEIGHTS,
    Server,
    as_recipe,
    edited,
    files_of,
    for_the_command_line,
    of_2021,
    packed,
)

TAGS = published.read_tags()
TAG = "conformer_online_wenetspeech"


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every tag and the hub lead here, and no other host can be looked up."""
    server, lookup = Server(), socket.getaddrinfo
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PADDLE_U2_CACHE", str(tmp_path / ".cache"))
    monkeypatch.setenv("HF_HOME", str(tmp_path / ".hub"))
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest: lookup(host, *rest) if host == "127.0.0.1" else pytest.fail(host),
    )
    server.tags = {name: tag | {"url": f"{server.url}/{name}.tar.gz"} for name, tag in TAGS.items()}
    monkeypatch.setattr(published, "read_tags", lambda: server.tags)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def release(reference_model):
    files = files_of(reference_model)
    return {name: data for name, data in files.items() if "manifest" not in name}


@pytest.fixture(scope="module")
def light(release):
    """For tests that do not read the weights."""
    return release | {WEIGHTS: np.random.default_rng(0).bytes(1_100_000)}


@pytest.fixture(scope="module")
def wenet(shared):
    return files_of(shared / "reference" / "wenet-an4")


def publish(server, files, name=f"{TAG}-zh-16k"):
    page = f"/{name}.tar.gz"
    server.pages[page] = packed(files)
    server.tags[name]["md5"] = hashlib.md5(server.pages[page]).hexdigest()
    return page


def archive(files, name="model.tar.gz"):
    Path(name).write_bytes(packed(files, Path(name).suffix.lower()))
    return name


def entries():
    return [path.name for path in model_cache().glob("*") if path.suffix != ".lock"]


def assert_same(bundle, original):
    assert bundle.tokenizer.tokens == original.tokenizer.tokens
    assert bundle.inner_cmvn == original.inner_cmvn
    samples = np.random.default_rng(0).uniform(-0.1, 0.1, 2000).astype(np.float32)
    assert np.array_equal(bundle.features(samples), original.features(samples))
    for key in ("encoder", "encoder_conf", "decoder", "decoder_conf", "model_conf", "unit_type"):
        assert bundle.config[key] == original.config[key]


def start(server, **options):
    """Open the tag in a process of its own."""
    code = f"""from paddle_u2.models import published, sources
published.read_tags = lambda: {server.tags}
sources.open_model({TAG!r})"""
    return subprocess.Popen([sys.executable, "-c", code], **options)


def test_the_tags_are_paddlespeechs_latest(paddlespeech_python):
    home, tables = paddlespeech_python.parent.parent, {}
    source = next(home.glob("lib/*/site-packages/paddlespeech/resource/pretrained_models.py"))
    exec(source.read_text(), tables)
    theirs = tables["asr_dynamic_pretrained_models"] | tables["st_dynamic_pretrained_models"]
    assert TAGS.keys() == {name for name in theirs if not name.startswith("deepspeech2")}
    for name, tag in TAGS.items():
        *_, latest = theirs[name].values()
        assert (tag["url"], tag["md5"]) == (latest["url"], latest["md5"])
        assert tag["weights"] in (latest["ckpt_path"], latest["ckpt_path"] + ".pdparams")


def test_info_lists_the_tags(capsys, server):
    assert main(["info"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert listed == [name.split("-")[0] for name in TAGS] and not server.requests


@pytest.mark.parametrize("name", TAGS)
def test_a_tag_is_downloaded_once(server, light, reference_model, name, capfd):
    weights = TAGS[name]["weights"]
    other = {str(Path(weights).with_name("avg_1.pdparams")): b""}
    page = publish(server, for_the_command_line(light, weights) | other, name)
    bundle = open_model(name)
    assert_same(bundle, open_model(reference_model))
    assert bundle.weights.read_bytes() == light[WEIGHTS]
    chosen = bundle.decode_settings()
    assert (chosen.decoding_method, chosen.beam_size) == ("attention_rescoring", 7)
    assert open_model(name.split("-")[0]).weights == bundle.weights
    assert server.requests == [page] and capfd.readouterr() == ("", "")


def test_a_tag_gives_paddlespeechs_transcripts(server, release, reference_model):
    publish(server, for_the_command_line(release))
    lines = (reference_model / "expected/attention_rescoring.chunk-1.left-1.jsonl").read_text()
    expected = {row["utt"]: row["hyps"][0] for row in map(json.loads, lines.splitlines())}
    model = load_model(TAG, engine="eager", num_threads=1)
    bundle = model.bundle
    utterances = read_manifest(reference_model / "data/manifest.test")[:5]
    features = [load_features(each, bundle.features) for each in utterances]
    found = recognize(model.engine, features, bundle.decode_settings(beam_size=10))
    texts = [bundle.tokenizer.decode(tokens) for tokens in found]
    assert texts == [expected[each.id] for each in utterances]


@pytest.mark.parametrize("layout", [dict, for_the_command_line, as_recipe, of_2021])
@pytest.mark.parametrize(
    ("name", "top"), [("a.tar.gz", ""), ("b.tgz", "./"), ("模型 [1].ZIP", "release/1.0/")]
)
def test_local_archives(light, reference_model, layout, name, top):
    files = {top + path: data for path, data in layout(light).items()}
    assert_same(open_model(archive(files, name)), open_model(reference_model))


@pytest.mark.parametrize("layout", [for_the_command_line, as_recipe, of_2021])
def test_a_release_that_the_user_unpacked(light, reference_model, layout):
    for name, data in layout(light).items():
        Path("here", name).parent.mkdir(parents=True, exist_ok=True)
        Path("here", name).write_bytes(data)
    assert_same(open_model("here"), open_model(reference_model))
    assert files_of(Path("here")) == layout(light)


def test_pieces_and_awkward_tokens(light, tmp_path):
    tokenizer = Tokenizer.from_texts("spm", ["no 1 None on ~ null - true"] * 3)
    tokenizer.save(tmp_path)
    tokens = [*tokenizer.tokens[:-1], "no", "None", "007", "\u3000", "<eos>"]
    files = for_the_command_line(light) | {"data/bpe.model": Path("tokenizer.model").read_bytes()}
    files = edited(files, vocab_filepath=tokens, unit_type="spm", spm_model_prefix="data/bpe")
    opened = open_model(archive(files)).tokenizer
    assert opened.tokens == tokens and opened.decode(opened.encode("no null")) == "no null"


def test_the_translation_release_takes_stored_features(light):
    changes = {"preprocess_config": None, "feat_dim": 83, "model_conf": {"asr_weight": 0.5}}
    decode = {"error_rate_type": "char-bleu", "word_reward": 0.7, "batch_size": 5, "alpha": 2.5}
    bundle = open_model(archive(edited(for_the_command_line(light), **changes, decode=decode)))
    chosen = bundle.decode_settings()
    assert (chosen.decoding_method, chosen.bleu_type) == ("fullsentence", "char-bleu")
    assert (bundle.config.input_dim, bundle.features.fbank) == (83, None)


def test_wenets_archive(wenet, shared):
    elsewhere = {"symbol_table_path": "/publisher/data/units.txt"}
    conf = yaml.safe_load(wenet["train.yaml"])["tokenizer_conf"] | elsewhere
    files = edited(wenet, "train.yaml", tokenizer_conf=conf)
    bundle = open_model(archive({f"an4_exp/{name}": data for name, data in files.items()}))
    assert_same(bundle, open_model(shared / "reference" / "wenet-an4"))


def test_a_changed_archive_is_unpacked_again(light):
    assert open_model(archive(light)).decode_settings().beam_size == 10
    changed = edited(light, decode={"beam_size": 3})
    assert open_model(archive(changed)).decode_settings().beam_size == 3


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["export.jit.pdiparams", "export.jit.pdmodel", "unit.txt"], "static Paddle graph"),
        (["a.pdiparams", "a.assets/model.yaml", "a.assets/export.json", "a.pdparams"], "static"),
        (["r/final.zip", "r/units.txt"], "WeNet's runtime model"),
        (["a/model.yaml", "b/model.yaml"], "several models"),
        (["talk.wav"], "holds no U2 model"),
    ],
)
def test_archives_without_a_model_to_run(names, message):
    with pytest.raises(UserError, match=message):
        open_model(archive(dict.fromkeys(names, b"")))


@pytest.mark.parametrize("fault", ["cut off", "does not match", "404"])
def test_a_failed_download_leaves_nothing(server, light, fault):
    page = publish(server, light)
    if fault == "cut off":
        server.cut_off.add(page)
    elif fault == "404":
        del server.pages[page]
    else:
        server.pages[page] = packed(light | {"extra": b""})
    with pytest.raises(UserError, match=fault.replace("cut off", "IncompleteRead")):
        open_model(TAG)
    assert not entries()
    server.cut_off.clear()
    publish(server, light)
    assert open_model(TAG).weights.read_bytes() == light[WEIGHTS]


def test_a_killed_download_and_two_at_once(server, light):
    page = publish(server, light)
    server.may_go_on.clear()
    with start(server) as first, ThreadPoolExecutor() as pool:
        while not server.requests and first.poll() is None:
            time.sleep(0.01)
        others = [pool.submit(open_model, TAG) for _ in range(2)]
        first.kill()
        first.wait()
        server.may_go_on.set()
        assert [each.result().weights.read_bytes() for each in others] == [light[WEIGHTS]] * 2
    assert server.requests == [page] * 2 and len(entries()) == 1


def test_progress_shows_on_a_terminal(server, light):
    publish(server, light)
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "rows", "24", "cols", "80"], stdin=terminal, check=True)
    assert start(server, stderr=terminal).wait() == 0
    assert b"%|" in os.read(screen, 10_000)
    os.close(screen), os.close(terminal)


@pytest.mark.parametrize("inside_archive", [False, True])
def test_a_repository_is_downloaded_once(server, light, reference_model, inside_archive, capfd):
    files = {"README.md": b"#"} | ({"m.tar.gz": packed(light)} if inside_archive else light)
    server.add_repository("acme/u2-an4", files)
    assert_same(open_model("acme/u2-an4"), open_model(reference_model))
    server.requests.clear()
    for name in ("acme/u2-an4", "hf://acme/u2-an4@main", "https://huggingface.co/acme/u2-an4/"):
        assert open_model(name).weights.read_bytes() == light[WEIGHTS]
    assert not server.requests and capfd.readouterr() == ("", "")


def test_a_revision(server, light):
    server.add_repository("acme/u2", light, "v1.0")
    assert open_model("acme/u2@v1.0").weights.is_file()
    with pytest.raises(UserError, match=r"no model at acme/u2, and Hugging Face .*404"):
        open_model("acme/u2")


@pytest.mark.parametrize("name", [WEIGHTS, "data/mean_std.json"])
def test_a_repositorys_files_are_verified(server, light, name):
    server.add_repository("acme/u2", light)
    server.pages[f"/acme/u2/resolve/{COMMIT}/{name}"] = light[name][::-1]
    with pytest.raises(UserError, match=f"{name} does not match its checksum"):
        open_model("acme/u2")
    assert not entries()


def test_a_repository_writes_nothing_outside(server, light, tmp_path):
    server.add_repository("acme/u2", light | {"../../../x": b"x"})
    server.pages["/x"] = server.pages["/acme/x"] = b"x"
    with pytest.raises(UserError):
        open_model("acme/u2")
    assert not list(tmp_path.rglob("x"))


def test_other_and_huge_repositories_are_not_downloaded(server, light, monkeypatch):
    server.add_repository("acme/llm", {"config.json": b"{}", "model.safetensors": b"x"})
    server.add_repository("acme/huge", light)
    monkeypatch.setattr(downloads, "MAX_BYTES", 1000)
    for name, message in (("acme/llm", "holds no model.yaml"), ("acme/huge", "is over")):
        with pytest.raises(UserError, match=message):
            open_model(name)
    assert all(page.startswith("/api/") for page in server.requests)


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("mine/an5", "did you mean mine/an4"),
        ("mien/an4", "did you mean mine/an4"),
        ("mine/other", "write hf://mine/other"),
        ("exp/an5", "write hf://exp/an5"),
        ("Models_v2/an4", "write hf://"),
        ("acme/an4.tar.gz", "no model at"),
        ("./acme/an4", "no model at"),
        ("acme/an4/avg_10", "no model at"),
        (Path("acme/an4"), "no model at"),
        ("conformer_online_aishel", "did you mean conformer_online_aishell"),
        ("an4", "`paddle-u2 info` lists"),
        ("", "no model at"),
    ],
)
def test_a_mistyped_path_asks_no_server(server, source, hint):
    Path("mine/an4").mkdir(parents=True)
    with pytest.raises(UserError, match=hint):
        open_model(source)
    assert not server.requests


@pytest.mark.parametrize("name", [TAG, "acme/u2"])
def test_a_local_path_wins(server, reference_model, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).symlink_to(reference_model)
    assert open_model(name).weights.resolve() == (reference_model / WEIGHTS).resolve()
    assert not server.requests


class _MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    "change",
    [
        lambda files: files | {"model.yaml": b"a: !!python/object/apply:os.mkdir [ran]"},
        lambda files: files | {"conf/preprocess.yaml": b"a: !!python/object/apply:os.mkdir [ran]"},
        lambda files: files | {"conf/decode.yaml": b"a: !!python/name:planted.run"},
        lambda files: edited(files, encoder="planted:run"),
        lambda files: edited(files, encoder_conf={"activation_type": "planted.run"}),
        lambda files: edited(files, cmvn_file="mkdir ran |") | {"mkdir ran |": b"k \0BPKL"},
        lambda files: files | {WEIGHTS: pickle.dumps(_MakesFolder())},
    ],
)
def test_a_download_runs_nothing(light, change, capsys, monkeypatch, tmp_path):
    Path("planted.py").write_text("import os; os.mkdir('ran')")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["info", "--model", archive(change(light))]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1 and not Path("ran").exists()


def test_a_step_that_names_a_module_is_not_imported(light, monkeypatch, tmp_path):
    """PaddleSpeech imports any `module:class` that is given as a step's type."""
    Path("planted.py").write_text("import os; os.mkdir('ran')")
    monkeypatch.syspath_prepend(tmp_path)
    steps = light["conf/preprocess.yaml"] + b"  - type: planted:run\n"
    open_model(archive(light | {"conf/preprocess.yaml": steps}))
    assert not Path("ran").exists()


@pytest.mark.parametrize("way", ["{home}/", "../../../", "data/../../../../"])
@pytest.mark.parametrize(
    "change",
    [
        lambda path: {"vocab_filepath": path},
        lambda path: {"cmvn_file": path},
        lambda path: {"spm_model_prefix": path.removesuffix(".model"), "unit_type": "spm"},
        lambda path: {"preprocess_config": path},
        lambda path: {"preprocess_config": {"process": [{"type": "cmvn_json", "cmvn_path": path}]}},
        lambda path: {"collator": {"vocab_filepath": path}},
    ],
)
def test_a_download_reads_nothing_outside(light, tmp_path, way, change):
    Path("private.model").write_text("secret")
    files = edited(light | {WEIGHTS: b""}, **change(f"{way.format(home=tmp_path)}private.model"))
    with pytest.raises(UserError, match="outside the model's folder"):
        open_model(archive(files))


@pytest.mark.parametrize("key", ["hotwords", "lm"])
@pytest.mark.parametrize("name", ["model.yaml", "conf/decode.yaml"])
def test_a_download_names_no_file_for_the_search(light, name, key):
    change = {key: "private"} if name.startswith("conf") else {"decode": {key: "private"}}
    with pytest.raises(UserError, match=f"cannot set {key}"):
        open_model(archive(edited(light, name, **change))).decode_settings()


ANY_VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a./~\0", max_size=3) | st.just("a" * 300),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["process", "type", "cmvn_path"]), inner, max_size=2)
    ),
)


@settings(suppress_health_check=list(HealthCheck), max_examples=100)
@given(st.sampled_from([*MODEL_KEYS, "model", "collator", "decode", "decoding"]), ANY_VALUE)
def test_any_value_gives_a_model_or_a_message(light, key, value):
    with suppress(UserError):
        bundle = open_model(archive(edited(light | {WEIGHTS: b""}, **{key: value})))
        assert bundle.weights.is_relative_to(model_cache())


def test_a_download_uses_neither_manifests_nor_the_working_folder(light, tmp_path):
    Path("private").write_text("secret")
    bundle = open_model(archive(edited(light, dev_manifest=str(tmp_path / "private"))))
    assert bundle.config.dev_manifest == ""
    with pytest.raises(UserError, match="cannot read"):
        open_model(archive(edited(light, vocab_filepath="private")))


@pytest.mark.parametrize("key", ["symbol_table_path", "bpe_path"])
@pytest.mark.parametrize("way", ["{home}/", "../"])
def test_wenets_yaml_reads_nothing_outside(wenet, tmp_path, key, way):
    Path("private").write_text("secret")
    conf = {key: f"{way.format(home=tmp_path)}private"}
    with pytest.raises(UserError, match="outside the model's folder"):
        open_model(archive(edited(wenet | {"final.pt": b""}, "train.yaml", tokenizer_conf=conf)))


def test_a_local_model_imports_no_downloader(reference_model):
    code = f"""import sys, paddle_u2.models.sources as s; s.open_model({str(reference_model)!r})
assert not {{"pooch", "huggingface_hub", "paddle_u2.models.downloads"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
