import pytest

import mrfreg
from mrfreg.io.batch_table import read_rows


@pytest.mark.parametrize(
    "text",
    [
        "\ufefffixed,moving\r\na b.nii,ü.nii\r\n",
        "My study\n\nFixed Image;Moving Image;Notes;\na b.nii; ü.nii ;fine, really;\n;;;\n",
        '# a comment\nmoving\tfixed\n"ü.nii"\ta b.nii',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, tmp_path):
    (tmp_path / "pairs.csv").write_text(text, "utf-8")
    (row,) = read_rows(tmp_path / "pairs.csv")
    assert (row.files, row.problem) == ({"fixed": tmp_path / "a b.nii", "moving": tmp_path / "ü.nii"}, "")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a.nii,b.nii", "needs a header"),
        ("fixed,moving", "no pairs"),
        ("fixed,moving,fixed_maks\na,b,c", "fixed_mask"),
        ("fixed,moving,mask\na,b,c", "is unknown"),
        ("fixed,moving,fixed\na,b,c", "two columns"),
        ("name,fixed,moving\nx,a,b\nX,a,c", "share a folder"),
    ],
)
def test_an_ambiguous_table_is_refused(text, words, tmp_path):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(mrfreg.InputError, match=words):
        read_rows(tmp_path / "pairs.csv")
