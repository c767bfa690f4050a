import json

import pytest

from paddle_u2.cli.main import main


def lines(hypotheses, reference="a b c d"):
    rows = ({"utt": f"u{n}", "refs": [reference], "hyps": [x]} for n, x in enumerate(hypotheses))
    return [json.dumps(row, ensure_ascii=False) for row in rows]


@pytest.fixture
def compare(tmp_path, capsys, monkeypatch):
    def run(a, b, *flags, status=0):
        for name, rows in ("a.jsonl", a), ("b.jsonl", b):
            (tmp_path / name).write_text("\n".join(rows))
        assert main(["compare", "a.jsonl", "b.jsonl", *flags]) == status
        return capsys.readouterr()[bool(status)]

    monkeypatch.chdir(tmp_path)
    return run


def rates(table):
    return [float(line[5:].split()[0]) for line in table.splitlines()[2:5]]


def test_a_steady_gain_is_clear_in_either_order(compare):
    worse, better = lines(["a b", "a b c"] * 10), lines(["a b c d"] * 20)
    table = compare(worse, better[::-1])
    assert rates(table) == [37.5, 0, -37.5]
    assert "fewer errors in 20 utterances, and more in 0" in table
    assert "B is better, resampling utterances" in table
    assert "A is better" in compare(better, worse)
    assert "No clear difference" in compare(worse, worse)


def test_a_gain_on_one_speaker_is_no_evidence_about_speakers(compare, tmp_path):
    rows = (
        {"utt": f"u{n}", "utt2spk": f"s{n // 20}", "feat": "x.wav", "text": "a b c d"}
        for n in range(120)
    )
    (tmp_path / "x.wav").touch()
    (tmp_path / "manifest").write_text("\n".join(map(json.dumps, rows)))
    a, b = lines(["a b c"] * 120), lines(["a b c d"] * 20 + ["a b c"] * 100)
    assert "B is better" in compare(a, b)
    assert "No clear difference, resampling 6 speakers" in compare(a, b, "--manifest", "manifest")


def test_chinese_is_scored_by_character(compare):
    a, b = lines(["你好世界"], "你好，世界。"), lines(["你好世间"], "你好，世界。")
    table = compare(a, b)
    assert "CER" in table and "Too few utterances" in table
    assert rates(table) == [0, 25, 25]
    assert rates(compare(a, b, "--exact_scoring")) == [33.33, 50, 16.67]


def test_the_true_word_takes_the_place_of_paddlespeechs_unk(compare):
    ours, theirs = lines(["a b"], "a b"), lines(["a <unk>"], "a <unk>")
    assert rates(compare(theirs, ours)) == [50, 0, -50]


def test_a_bom_crlf_and_blank_rows_change_nothing(compare):
    a, b = lines(["a b", "a"] * 5), lines(["a b c"] * 10)
    assert compare(["\ufeff", *(f"{row}\r\n\r" for row in a)], b) == compare(a, b)


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (lines(["a"]), "a.jsonl:2: 'u1' is not in b.jsonl"),
        (lines(["a"] * 3), "b.jsonl:3: 'u2' is not in a.jsonl"),
        (lines(["a"] * 2, "x"), "a.jsonl:1 and b.jsonl:1 give 'u0' different references"),
        (lines(["a"]) * 2, "b.jsonl:2: the id 'u0' is also at b.jsonl:1"),
        (['{"utt": "u0", "ref": "a", "hyp": "a"}'], "b.jsonl:1: these are translations"),
        (['{"utt": "u0", "refs": "a", "hyps": []}'], "b.jsonl:1: expected"),
        (["u0 a b"], "b.jsonl:1: expected"),
        ([], "b.jsonl: the result file is empty"),
    ],
)
def test_files_that_do_not_match_get_one_line(compare, b, message):
    [line] = compare(lines(["a"] * 2), b, status=2).splitlines()
    assert message in line


def test_paddlespeechs_own_file_has_paddlespeechs_rate(reference_model, capsys):
    path = reference_model / "expected" / "attention_rescoring.chunk16.left-1.jsonl"
    other = path.with_name("ctc_greedy_search.chunk16.left-1.jsonl")
    assert main(["compare", str(path), str(other)]) == 0
    wanted = json.loads(path.with_suffix(".err").read_text())["wer"]
    assert rates(capsys.readouterr().out)[0] == round(100 * wanted, 2)
