"""Text is UTF-8, a byte-order mark's encoding, or the one that is named. Nothing is guessed."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import treering
from harness import DMLC_SUBMIT, Process, predict, refusal, train
from harness import treering as command

TOWNS = ["Zürich", "Bern", "Genève", "Sion €"]
HEADER = "town,größe,note,label"


def lines(rows):
    return [HEADER, *(f"{TOWNS[i % 4]},{i % 7},fine,{i % 4 * 10 + i % 7}" for i in range(rows))]


TEXT = "\n".join(lines(40)) + "\n"
OPTIONS = ["--data", "data.csv", "--rounds", 3]


def model_of(content, *options):
    Path("data.csv").write_bytes(content)
    return train(*OPTIONS, *options).model


def refusal_of(content, *options):
    Path("data.csv").write_bytes(content)
    return refusal("train", *OPTIONS, *options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_decides(encoding):
    expected = model_of(TEXT.encode())
    assert json.loads(expected)["learner"]["feature_names"][1] == "größe"
    marked = f"\ufeff{TEXT}".encode(encoding)
    assert model_of(marked, "--workers", 3) == expected
    assert model_of(marked, "--encoding", "windows-1252") == expected


@pytest.mark.parametrize(
    ("written", "named"),
    [("cp1252", "windows-1252"), ("utf-16-le", "utf-16le"), ("gb18030", "GB18030")],
)
def test_another_encoding_is_refused_until_it_is_named(written, named):
    expected, scores = model_of(TEXT.encode()), predict("data.csv")
    message = refusal_of(TEXT.encode(written))
    assert "data.csv, line 1: " in message
    assert "--encoding" in message
    assert model_of(TEXT.encode(written), "--encoding", named, "--workers", 3) == expected
    np.testing.assert_array_equal(predict("data.csv", "--encoding", named), scores)


WRONG = {
    "a letter of Windows-1252": b"caf\xe9",
    "a character that is cut short": b"caf\xc3",
    "an overlong form": b"\xc0\xaf",
    "a surrogate": b"\xed\xa0\x80",
    "a number beyond Unicode": b"\xf4\x90\x80\x80",
    "five bytes": b"\xf8\x88\x80\x80\x80",
    "a NUL": b"caf\0",
}


@pytest.mark.parametrize("wrong", WRONG)
def test_one_wrong_byte_is_refused_with_its_line(wrong):
    rows = [line.encode() for line in lines(20_000)]
    for index in (15_000, 19_999):
        rows[index] = rows[index].replace(b"fine", WRONG[wrong])
    for workers in (1, 3):
        message = refusal_of(b"\n".join(rows), "--ignore", "note", "--workers", workers)
        assert "data.csv, line 15001: " in message
        assert "--encoding" in message
        assert ("NUL byte" if wrong == "a NUL" else "not UTF-8") in message
        assert "'Sion €,5," in message


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_wrong_byte_of_another_encoding_has_its_line(line_end, pack):
    rows = lines(20_000)
    rows[15_000] = rows[15_000].replace("fine", "\ud800")
    content = line_end.join(rows).encode("utf-16", "surrogatepass")
    message = refusal_of(pack(content), "--workers", 2)
    assert "data.csv, line 15001: the line is not UTF-16LE" in message


def test_a_file_that_ends_within_a_character():
    assert "line 41: the line is not UTF-16LE" in refusal_of(TEXT.encode("utf-16")[:-1])
    assert "line 42: the line is not UTF-8" in refusal_of(TEXT.encode() + b"Z\xc3")


def test_characters_of_every_length_lie_across_every_boundary():
    towns = ["é" * 50, "東京" * 17, "x" + "😀" * 25]
    text = "town,label\n" + "".join(f"{towns[i % 3]},{i % 3}\n" for i in range(3000))
    expected = model_of(text.encode())
    assert model_of(text.encode("utf-16"), "--workers", 2) == expected
    [(_, names)] = treering.Booster(model_file="model.json").get_categories().to_arrow()
    assert names.to_pylist() == sorted(towns)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"# caf\xe9\n" + TEXT.encode(), 1),
        (b"Survey\ncaf\xe9\n\n" + TEXT.encode(), 2),
        (b"1 0:1\n" * 30_000 + b"0 0:2 # caf\xe9\n", 30_001),
        (b"1 0:1\n" * 30_000 + b"0 0:2\0\n", 30_001),
    ],
    ids=["comment", "title", "libsvm", "libsvm-nul"],
)
def test_lines_that_are_not_rows_of_a_table(content, line):
    assert f"data.csv, line {line}: " in refusal_of(content, "--workers", 2)


def test_prediction_validation_and_later_files_are_checked_too():
    model_of(TEXT.encode())
    Path("other.csv").write_bytes(TEXT.encode() + "Zürich,1,fine,1\n".encode("cp1252"))
    for words in (
        ["predict", "--model", "model.json", "--data", "other.csv"],
        ["train", *OPTIONS, "--valid", "other.csv"],
        ["train", "--data", "*.csv"],
    ):
        assert "other.csv, line 42: the line is not UTF-8: 'Z\\xfcrich" in refusal(*words)


@pytest.mark.parametrize("encoding", ["ISO-2022-JP", "utf-7", "IBM930"])
def test_an_encoding_with_shift_states_is_refused(encoding):
    assert "cannot be read in parts" in refusal_of(TEXT.encode(), "--encoding", encoding)


def test_python_is_told_its_own_option():
    Path("data.csv").write_bytes(TEXT.encode("cp1252"))
    for path in ("data.csv", "data.csv?encoding=ascii", "data.csv?encoding=klingon"):
        with pytest.raises(ValueError, match=r"\?encoding=windows-1252") as error:
            treering.DMatrix(path)
        assert "--encoding" not in str(error.value)
    assert treering.DMatrix("data.csv?encoding=windows-1252").feature_names[1] == "größe"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_host_file_with_a_byte_order_mark(encoding):
    Path("hosts").write_text("localhost slots=2 # Zürich\r\n", encoding)
    job = command("run", "--hostfile", "hosts", "--", "echo", "here").finish()
    assert job.stdout == "here\n" * 2


def test_a_host_file_in_another_encoding():
    Path("hosts").write_text("localhost\n# Zürich\n", "cp1252")
    message = refusal("run", "--hostfile", "hosts", "--", "true")
    assert "hosts line 2: the text is not UTF-8" in message


def test_dmlc_submit_reads_a_host_file_as_the_launcher_does():
    words = [DMLC_SUBMIT, "--cluster=ssh", "--num-workers=1", "--host-file=hosts", "--dry-run"]
    words += ["--sync-dst-dir", Path("copy").absolute(), "true"]
    Path("hosts").write_text("localhost # Zürich\r\n", "utf-16")
    assert f" ./ {Path('copy').absolute()}/" in Process(*words).finish().stdout
    Path("hosts").write_text("localhost\n# Zürich\n", "cp1252")
    assert "hosts line 2: the text is not UTF-8" in Process(*words).finish(status=2).stderr
