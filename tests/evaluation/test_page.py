"""The error report, in Chromium."""

from pathlib import Path

import pytest

from paddle_u2.cli.main import main
from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.data.utterance import Utterance
from paddle_u2.evaluation.evaluate import Evaluation, Transcript
from paddle_u2.evaluation.page import write_page
from paddle_u2.text.error_rates import Scoring


@pytest.fixture
def show(open_page, tmp_path):
    def show(rows, scoring, heading="test", failed=()):
        """Each row is an id, a speaker, a reference, the first pass's text and the final one."""
        transcripts = []
        for name, speaker, reference, first, text in rows:
            said, counts = (
                Utterance(name, Path(), reference, speaker),
                scoring.count(reference, text),
            )
            transcripts.append(Transcript(said, [], text, reference, counts, 1, [], first))
        lost = [each.utterance for each in transcripts if each.utterance.id in failed]
        settings = DecodeSettings(error_rate_type=scoring.error_rate_type)
        run = Evaluation(settings, transcripts, lost, 1, 1, scoring)
        write_page([run], heading, tmp_path / "page.html")
        return open_page((tmp_path / "page.html").as_uri())

    return show


def table(page, name):
    return [row.split("\t") for row in page.locator(f"#{name} tbody tr").all_inner_texts()]


def listed(page):
    return page.locator("article b").all_text_contents()


def test_the_page_of_a_real_run_agrees_with_the_terminal(
    reference_model, open_page, tmp_path, capsys
):
    flags = ["--result_file", tmp_path / "out.jsonl", "--report", tmp_path / "out.html"]
    flags += ["--model", reference_model, "--chunk-size", "full,16", "--num_threads", 1]
    assert main(["decode", *map(str, flags)]) == 0
    printed = [line.split()[:6] for line in capsys.readouterr().out.splitlines()[2:]]
    page = open_page((tmp_path / "out.html").as_uri())
    views = table(page, "views")
    assert [row[2] for row in views] == ["first pass", "rescored"] * 2
    assert [row[:2] + row[3:] for row in views[1::2]] == printed
    assert page.evaluate("document.getElementById('plot').naturalWidth") > 0
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


def test_speakers_confusions_and_passes_lead_to_their_utterances(show):
    page = show(
        [
            ("u1", "s1", "The cat sat.", "the cap sat", "the cat sat"),
            ("u2", "s2", "a cat ran", "a cat ran", "a cap ran off"),
            ("u3", "s1", "cat", "cap", "cap"),
            ("u4", "s2", "lost words here", "", ""),
        ],
        Scoring(),
        failed=["u4"],
    )
    assert table(page, "speakers") == [
        ["s2", "2", "6", "83.33", "1", "1", "3"],
        ["s1", "2", "4", "25.00", "1", "0", "0"],
    ]
    assert table(page, "confusions")[0] == ["cat", "cap", "2", "33.3"]
    page.select_option("#kind", "ins")
    assert table(page, "confusions") == [["∅", "off", "1", "16.7"]]
    page.select_option("#kind", "")
    assert listed(page) == ["u4", "u2", "u3"]
    words = page.locator("article").nth(1).locator(".line > span").all_inner_texts()
    assert words == ["a", "cat\ncap", "ran", "∅\noff"]
    for which, wanted in {"failed": ["u4"], "mended": ["u1"], "harmed": ["u2"]}.items():
        page.select_option("#which", which)
        assert listed(page) == wanted
    page.select_option("#which", "wrong")
    page.click("#confusions tbody tr")
    assert listed(page) == ["u2", "u3"]
    page.click("#speakers >> text=s1")
    assert listed(page) == ["u3"]
    page.press("#views tbody tr", "Enter")
    assert listed(page) == ["u1", "u3"]
    page.click("#filters >> text=s1")
    page.click("#filters button")
    assert listed(page) == ["u4", "u1", "u3"]


def test_a_large_chinese_set_is_shown_a_page_at_a_time(show):
    rows = [(f"u{n}", None, f"今天，天气很好{n}", "", f"今天天汽很好{n}") for n in range(5000)]
    page = show(rows, Scoring("cer"))
    assert table(page, "confusions") == [["气", "汽", "5,000", "100.0"]]
    assert not page.is_visible("#by-speaker")
    page.click("#next")
    assert listed(page) == [f"u{n}" for n in range(50, 100)]
    page.fill("#search", "很好4321")
    assert listed(page) == ["u4321"]


def test_what_users_wrote_stays_text(show):
    text = "</script><!--<script><i>&amp;\"'\\DATA_GOES_HERE"
    page = show([(text, text, text, "", "__proto__")], Scoring(exact=True), heading=text)
    assert page.title() == f"Errors of {text}"
    assert listed(page) == [text]
    assert table(page, "speakers")[0][0] == text
    assert table(page, "confusions")[0][:2] == [text, "__proto__"]
    assert page.locator("i").count() == 0
