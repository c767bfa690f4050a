import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paddle_u2.data.manifest import read_manifest, read_splits
from paddle_u2.errors import UserError
from paddle_u2.text.vocabulary import normalize
from tests.cli.test_prepare import in_empty_folder

__all__ = ["in_empty_folder"]

CLEAN = 'path,text\na.wav,"Say ""café"", please"\n你 好.wav,so\n'


def read(text, name="sheet.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_manifest(name)


def texts(text):
    return [each.text for each in read(text)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n,\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("path,text", " File Name , TRANSCRIPT"),
        CLEAN.replace(".wav,", ".wav, ").replace(", please", ",\n\nplease"),
        CLEAN.replace("你", "path,text\n你"),
        'My "corpus"; text, 2024\n,\n' + CLEAN,
        'sep=;\npath;text;notes\na.wav;"Say ""café"", please";\n你 好.wav;so\n',
        '\tsentence\taudio\n0\tSay "café", please\ta.wav\n\tso\t你 好.wav\n',
        'path,text\na.wav,Say "café", please\n你 好.wav,so',
        'a.wav\tSay "café", please\n你 好.wav\tso',
        'a.wav|Say "cafe", please|Say "café", please\n你 好.wav|so|so',
        'path,duration,text\na.wav,1 min,"Say ""café"", please"\n你 好.wav,1500,so\n',
    ],
    ids=range(14),
)
def test_each_way_to_save_a_sheet_gives_the_same(text):
    assert [(each.id, each.source, each.text, each.duration) for each in read(text)] == [
        ("a", Path("a.wav").absolute(), 'Say "café", please', None),
        ("你 好", Path("你 好.wav").absolute(), "so", None),
    ]


@pytest.mark.parametrize("header", ["client_id", "speaker"])
def test_unpaired_quotes_never_join_rows(header):
    sentences = ['"It opens here', "and", 'ends here."', '"Yes," he said', '"Never closed']
    rows = "".join(f"s\t{n}.mp3\t{text}\t2\n" for n, text in enumerate(sentences))
    assert texts(f"{header}\tpath\tsentence\tup_votes\n{rows}") == sentences


def test_common_voice_s_quotes_are_text_unless_a_spreadsheet_doubled_them():
    rows = 'client_id\tpath\tsentence\ns\ta.mp3\t"Go."\ns\tb.mp3\t"""Go."""\n'
    assert texts(rows) == ['"Go."'] * 2
    assert texts('"client_id"\t"path"\t"sentence"\n"s"\t"a.mp3"\t"Go."') == ["Go."]


@given(
    st.lists(st.text("ab \",;'\né", min_size=1).filter(str.strip), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_what_python_writes_is_read_back(tmp_path_factory, sentences, delimiter, quoting):
    file = io.StringIO()
    rows = [("text", "path"), *((text, f"/{n}.wav") for n, text in enumerate(sentences))]
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    found = read(file.getvalue(), tmp_path_factory.getbasetemp() / "written.csv")
    assert [each.text for each in found] == list(map(normalize, sentences))


def test_parts_of_a_recording_with_speakers_and_translations():
    first, second = read(
        "Recording;Start (s);End (s);Speaker;Transcription;Translation\n"
        "talk.wav;0;1,5;Ana;hola;hello\ntalk.wav;0:01:02,5;64;Bo;sí;\n"
    )
    assert (first.start, first.end, first.speaker, first.translation) == (0, 1.5, "Ana", "hello")
    assert (second.id, second.start, second.duration) == ("talk-62.5", 62.5, 1.5)
    assert second.translation is None


@pytest.mark.parametrize(
    ("names", "times"),
    [
        ("Onset,Offset", "3,5"),
        ("tmin,tmax", "3,5"),
        ("offset,duration", "3,2"),
        ("Start (ms),Duration (ms)", "3000,2000"),
        ("onset_msec,offset_msec", "3000,5000"),
        ("start,end,start_ms,end_ms", "3,5,3000,5000"),
    ],
)
def test_times_go_by_their_usual_names(names, times):
    (each,) = read(f"path,text,{names}\na.wav,so,{times}")
    assert (each.start, each.end, each.duration) == (3, 5, 2)


def test_repeated_rows_and_people_who_talk_at_once_are_kept():
    assert texts("id,path,text,translation\n1,a.wav,so,also\n2,a.wav,so,nun") == ["so", "so"]
    assert texts("id,path,text,speaker,start,end\n1,a,so,A,0,1\n2,a,no,B,0,1") == ["so", "no"]


@pytest.mark.parametrize("note", ["same as b.wav", "b.wav, but louder"])
def test_other_columns_do_no_harm(note):
    rows = f'path,text,Member,Shape,Notes\na.wav,so,son,round,"noisy\n{note}"\nb.wav,no'
    assert texts(rows) == ["so", "no"]


def test_a_missing_recording_is_named_with_one_kind_of_separator():
    assert read("path,text\nday 1\\a.wav,so")[0].source == Path("day 1/a.wav").absolute()


def test_a_speaker_typed_in_two_ways_is_one():
    found = read("path,speaker,text\na.wav,Ana,a\nb.wav, ana.,b\nc.wav,Anna,c")
    assert [each.speaker for each in found] == ["Ana", "Ana", "Anna"]


def test_a_blank_cell_is_not_silence(caplog):
    assert texts("path,text\na.wav,\nb.wav,so\n") == ["so"]
    assert "sheet.csv:2: left out 'a': it has no transcript" in caplog.text


def test_a_split_column_is_never_passed_over():
    with pytest.raises(UserError, match="holds train and dev; name one"):
        read("path,text,split\na.wav,a,Train\nb.wav,b,validation\n")
    assert [part[0].id for part in read_splits(Path("sheet.csv")).values()] == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.encode("utf-16"), "1: this is not UTF-8"),
        (CLEAN.encode("utf-16-le"), "1: this is not UTF-8"),
        (CLEAN.encode("cp1252", "replace"), "2: this is not UTF-8"),
        (CLEAN + "你 好.wav,so", "4: the id '你 好' is also at sheet.csv:3"),
        (CLEAN + "a.wav,again", "4: the same part of a.wav has other words at sheet.csv:2"),
        ("id,path,text,von,bis\n1,a.wav,so,0,1\n2,a.wav,no,1,2", "3: the same part of a.wav"),
        ("path,text,start,bis\na.wav,so,0,1\na.wav,no,1,2", "3: the same part of a.wav"),
        ('path,text,notes\na.wav,so,"odd\nb.wav,no,12"', "2: a quote is never closed"),
        ("Datei,Satz\na.wav,so", "1: found no column names"),
        ("a.wav|so it is|7", "1: found no column names"),
        ("path,text,Transcript\na.wav,a,b", "1: 'text' and 'Transcript' are both"),
        (
            "path,text,start_frame,end_frame\na.wav,a,0,9",
            "1: give 'start_frame' and 'end_frame' in",
        ),
        ("path,text,speaker\na.wav,so, then,Bo", "2: 4 cells under 3"),
        ('path,text\na.wav,"so\nb.wav,then"', "2: a quote is never closed"),
        ("path,text\n,so", "2: it names no recording"),
        ('path,text,start,end\na.wav,so,"1,234",9', "2: 'start' must be a number"),
        ("path,text,split\na.wav,so,maybe", "2: the split must be"),
    ],
    ids=range(17),
)
def test_what_is_ambiguous_is_refused_with_its_line(text, message):
    with pytest.raises(UserError, match=f"^sheet.csv:{message}"):
        read(text)
