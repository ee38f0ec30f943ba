import json

import numpy as np
import pytest

import exports
import mrfreg
from mrfreg import InputError
from mrfreg.io.points import Points, read_points, write_points

POINTS = np.array([[1.5, -2, 30], [-4, 5.25, 0]])


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.fcsv", "p.mrk.json"])
def test_points_survive_each_format(tmp_path, name):
    write_points(Points(POINTS, ("a, b", "é")), tmp_path / name)
    found = read_points(tmp_path / name, "list")
    assert np.array_equal(found.positions, POINTS)
    assert found.labels == ("a, b", "é")


def test_a_label_stays_text_in_a_spreadsheet(tmp_path):
    write_points(Points(POINTS, ("=1+1", "x")), tmp_path / "p.csv")
    assert "'=1+1" in (tmp_path / "p.csv").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffR, A, S\r\n-1.5, 2, 30\r\n\r\n4, -5.25, 0\r\n,,\r\n",
        "My points\n\nname;S (mm);L (mm);P (mm)\na;30;1,5;-2\nb;0;-4;5,25\n",
        "l\tp\ts\n1.5\t\N{MINUS SIGN}2\t3e1\n-4\t+5.25\t0\n",
        "# CoordinateSystem = 0\n# columns = id,x,y,z,label\n1,-1.5,2,30,a\n2,4,-5.25,0,b\n",
    ],
)
def test_point_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    assert np.array_equal(read_points(tmp_path / "p.csv", "list").positions, POINTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n", "LPS or RAS"),
        ("l,p,s\n1,2,\n", "Line 2"),
        ("l,p,s\n1,5,2,0,3,0\n", "decimal commas"),
        ("l,p,s\n", "no points"),
        ("l,p\n1,2\n", "third coordinate"),
        ("name,l,p,s\nTotal,1,2,3\n", "not a point"),
        ("l,p,s\n1,nan,2\n", "'nan'"),
    ],
)
def test_ambiguous_points_are_refused(tmp_path, text, cause):
    (tmp_path / "p.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_points(tmp_path / "p.csv", "list")


def test_markups_in_ras(tmp_path):
    control_points = [{"position": (point * (-1, -1, 1)).tolist()} for point in POINTS]
    (tmp_path / "p.mrk.json").write_text(
        json.dumps({"markups": [{"coordinateSystem": "RAS", "controlPoints": control_points}]})
    )
    assert np.array_equal(read_points(tmp_path / "p.mrk.json", "list").positions, POINTS)


def carry(source, output):
    return mrfreg.apply(exports.motion((0, 0, 90), (0, 0, 10)), source, output=output, inverse=True).read_text("utf-8")


def test_a_table_keeps_its_other_columns(tmp_path):
    (tmp_path / "p.csv").write_text('Contact;name;r;a;s;mV\n"=K7; deep";tip;-1;0;0;-3,5\n')
    assert carry(tmp_path / "p.csv", tmp_path / "q.csv").splitlines() == [
        "label,l,p,s,Contact,mV",
        'tip,0.0,1.0,10.0,\'=K7; deep,"-3,5"',
    ]
    assert "Contact: =K7; deep; mV: -3,5" in carry(tmp_path / "p.csv", tmp_path / "q.mrk.json")


def test_markups_keep_their_type_and_fields_and_a_box_turns_whole(tmp_path):
    points = [{"position": [1, 0, 0], "description": "margin"}, {"position": [0, 0, 0], "positionStatus": "undefined"}]
    curve = {"type": "ClosedCurve", "controlPoints": points, "measurements": [{"name": "length", "value": 3}]}
    box = {"type": "ROI", "coordinateSystem": "RAS", "center": [-2, 0, 0], "size": [4, 5, 6]}
    (tmp_path / "p.mrk.json").write_text(json.dumps({"markups": [curve, box]}))
    curve, box = json.loads(carry(tmp_path / "p.mrk.json", tmp_path / "q.mrk.json"))["markups"]
    assert (curve["type"], curve["measurements"]) == ("ClosedCurve", [{"name": "length"}])
    assert curve["controlPoints"] == [{"position": [0, 1, 10], "description": "margin"}, points[1]]
    assert (box["center"], box["size"]) == ([0, -2, 10], [4, 5, 6])
    assert box["orientation"] == pytest.approx([0, -1, 0, 1, 0, 0, 0, 0, 1])


def test_an_unplaced_point_is_never_used(tmp_path):
    write_points(Points(np.array([[1.0, 0, 0], [np.nan] * 3]), ("a", "b")), tmp_path / "p.fcsv")
    with pytest.raises(InputError, match=r"Point 2 .* not been placed"):
        read_points(tmp_path / "p.fcsv", "list")
    with pytest.warns(mrfreg.Notice, match="left out"):
        assert len(carry(tmp_path / "p.fcsv", tmp_path / "q.csv").splitlines()) == 2
