"""Runs the `sh` and `python` examples of the README and of each page, as a reader would.

The README comes first, and each page starts from the data and the model that it makes. Examples
that need other machines or corpora are marked `text`, and only their flags' names are checked.
"""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from paddle_u2.cli.main import COMMANDS, main
from paddle_u2.data.manifest import read_manifest
from tests.conftest import ROOT, require

README, PAGES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
UNTIL_SERVING = "until curl -sf http://127.0.0.1:8090/health; do kill -0 $!; sleep 0.5; done"
REWRITES = {
    r"^(tools/test|exp_scripts/quickstart)\.sh.*": "",  # these install the package afresh
    r"^(paddle-u2 serve [^#\n]*).*": rf"\1 &\n{UNTIL_SERVING}",
    r"--config (demo_st|cpu)": r"\g<0> --opts n_epoch 1",
}


def examples(page, kinds="sh|python"):
    return re.findall(rf"^```({kinds})\n(.*?)^```", page.read_text(), re.S | re.M)


def follow(page, folder):
    """Returns what was printed. Python examples are one program, which runs after the commands."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    shell, python = "set -euo pipefail\n", ""
    for kind, text in examples(page):
        if kind == "sh":
            shell += text
        elif name := re.match(r"# (\w+\.py)\n", text):
            (folder / name[1]).write_text(text)
        else:
            python += text
    for written, meant in REWRITES.items():
        shell = re.sub(written, meant, shell, flags=re.M)
    shell = shell.replace("paddle-u2 serve", "paddle-u2 serve --port 8090").replace("8090", port)
    (folder / ".examples.py").write_text(python.replace("8090", port))
    programs = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (folder / ".printed").open("w") as output:
        process = subprocess.Popen(
            ["bash", "-xc", f"{shell}python .examples.py"],
            cwd=folder,
            env=os.environ | {"PATH": programs},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = process.wait(900)
    finally:
        with contextlib.suppress(ProcessLookupError):  # a server may still be running
            os.killpg(process.pid, signal.SIGKILL)
    printed = (folder / ".printed").read_text()
    assert status == 0, printed[-4000:]
    return printed


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("readme")
    follow(README, home)
    return home


@pytest.fixture
def talk(home):
    return read_manifest(home / "data/demo/manifest.test")[0]


def test_the_readme_trains_a_model_that_hears_the_words(home, talk):
    assert talk.text in (home / ".printed").read_text()


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.stem)
def test_a_pages_examples_run(page, home, talk, tmp_path):
    if "irstlm tlm" in page.read_text():
        require(Path(shutil.which("irstlm") or "irstlm"), "needs irstlm on the PATH")
    for name in "data/demo", "exp/demo":
        shutil.copytree(home / name, tmp_path / name)
    (tmp_path / "tools").symlink_to(ROOT / "tools")
    shutil.copy(talk.source, tmp_path / "talk.wav")
    (tmp_path / "talk.txt").write_text(talk.text)
    assert "Traceback" not in follow(page, tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_example_of_a_command_has_only_flags_that_it_takes(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    known = set(re.findall(r"--[\w-]+", capsys.readouterr().out.replace("_", "-")))
    text = "\n".join(page.read_text() for page in [README, *PAGES]).replace("\\\n", "")
    lines = re.findall(rf"paddle-u2 {command}\b([^`#|\n]*)", text)
    assert lines and set(re.findall(r"--[\w-]+", " ".join(lines).replace("_", "-"))) <= known


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]
    assert page == README or f"(docs/{page.name}" in README.read_text()
