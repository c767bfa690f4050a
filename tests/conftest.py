import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

os.environ["HF_HUB_OFFLINE"] = "1"  # the tests of downloads set up a hub of their own

ROOT = Path(__file__).parent.parent


def require(path, reason):
    """Outside material is optional for users, but CI must not pass without it."""
    if not path.exists():
        (pytest.fail if os.environ.get("PADDLE_U2_REQUIRE_ALL") else pytest.skip)(reason)
    return path


@pytest.fixture(scope="session")
def shared():
    return require(ROOT.parent / "shared", "needs the corpora and reference models in ../shared")


@pytest.fixture(scope="session")
def reference_model(shared):
    """A model that PaddleSpeech trained on AN4, with its outputs in expected/."""
    return shared / "reference" / "paddlespeech-an4"


@pytest.fixture(scope="session")
def paddlespeech_python():
    """The interpreter of an environment that holds PaddleSpeech and Paddle 2.6."""
    home = Path(os.environ.get("PADDLE_U2_REFERENCE_ENV", ROOT / ".venv-reference"))
    return require(home / "bin" / "python", "needs PaddleSpeech: run tools/reference_env.sh")


@pytest.fixture
def open_page():
    """`open_page(address, *chromium_flags)` gives a Playwright page in headless Chromium.

    The test fails if a script on it throws.
    """
    from playwright.sync_api import sync_playwright

    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), "chromium")
    chromium = require(Path(found), "needs chromium on the PATH")
    errors = []

    def open_page(address, *flags):
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        page = browser.new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(address)
        return page

    with sync_playwright() as playwright:
        yield open_page
    assert not errors


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps converted graphs out of the user's own cache."""
    os.environ["PADDLE_U2_CACHE"] = str(tmp_path_factory.getbasetemp() / "cache")


@pytest.fixture
def in_foreground():
    """A test run in the background would ignore Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
