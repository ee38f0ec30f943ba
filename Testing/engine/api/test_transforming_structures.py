"""Structures that overlap stay whole, and keep their names."""

import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import exports
import heads
import mrfreg
from exports import IDENTITY, motion
from mrfreg.image.grid import Image
from mrfreg.io.images import read_volume
from mrfreg.io.nrrd_header import read_header
from mrfreg.io.structures import read_label_map, read_regions, read_structures_or_volume

GRID = exports.grid((20, 40, 44), (3.0, 1.5, 1.5))
POINTS = GRID.points()
RADII = np.linalg.norm(POINTS, axis=-1)
LAYERS = np.stack([(RADII < 22) * np.where(POINTS[..., 0] > 0, 1, 5), RADII < 14, RADII < 8], -1).astype(np.uint8)
NAMES = "Left", "Right", "Target", "Core"
LIVER = "SCT^123037004^Anatomical Structure~SCT^10200004^Liver~SCT^7771000^Left"


@pytest.fixture
def layered(tmp_path):
    header = {"space": "left-posterior-superior", "kinds": ["list", "domain", "domain", "domain"]}
    header |= {"space directions": np.vstack([np.full(3, np.nan), GRID.matrix[:3, 2::-1].T])}
    header |= {"space origin": GRID.matrix[:3, 3], "Segmentation_SourceRepresentation": "Binary labelmap"}
    for n, (name, layer, value) in enumerate(zip(NAMES, (0, 0, 1, 2), (1, 5, 1, 1), strict=True)):
        fields = {"ID": f"id{n}", "Name": name, "Layer": layer, "LabelValue": value, "Color": f"0.{n + 1} 0.5 1"}
        fields["Tags"] = f"Segmentation.Status:completed|TerminologyEntry:List~{LIVER}~Regions~^^~^^|"
        header |= {f"Segment{n}_{key}": str(text) for key, text in fields.items()}
    nrrd.write(str(tmp_path / "a.seg.nrrd"), LAYERS, header, index_order="C")
    return tmp_path / "a.seg.nrrd"


@pytest.fixture
def scan(tmp_path):
    return exports.series(tmp_path / "ct", exports.texture(GRID.shape), GRID)


def test_every_layer_and_field_is_kept(layered, scan, tmp_path):
    layered.write_bytes(layered.read_bytes().replace(b":=Core", ":=Kern 頭".encode()))
    mrfreg.apply(motion((0, 0, 0), (0.6, -0.6, 1.2)), layered, scan, output=tmp_path / "b.seg.nrrd")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "b.seg.nrrd")), LAYERS)
    before, after = (read_header(path, "file") for path in (layered, tmp_path / "b.seg.nrrd"))
    assert {key: value for key, value in before.items() if key.startswith("Segment")}.items() <= after.items()
    assert after["Segment3_Name"] == "Kern 頭"


@pytest.mark.parametrize("name", ["b.dcm", "b.seg.dcm"])
def test_through_dicom_and_back_the_voxels_and_terminology_are_the_same(layered, scan, tmp_path, name):
    mrfreg.apply(IDENTITY, layered, scan, output=tmp_path / name)
    assert pydicom.dcmread(tmp_path / name).Modality == ("SEG" if "seg" in name else "RTSTRUCT")
    mrfreg.apply(IDENTITY, tmp_path / name, scan, output=tmp_path / "c.seg.nrrd")
    before, after = (read_structures_or_volume(path, "file").segments for path in (layered, tmp_path / "c.seg.nrrd"))
    for one, other in zip(before, after, strict=True):
        assert (one.name, LIVER in other.fields["Tags"]) == (other.name, True)
        assert one.colour == pytest.approx(other.colour, abs=0.01)
        assert one.mask.grid.matches(other.mask.grid)
        assert np.array_equal(one.mask.image().values, other.mask.image().values)


def test_frames_that_do_not_fill_whole_bytes(tmp_path):
    on = exports.grid((5, 9, 11))
    labels, scan = (
        exports.texture(on.shape).astype(np.uint8) % 3,
        exports.series(tmp_path / "ct", exports.texture(on.shape), on),
    )
    mrfreg.apply(IDENTITY, heads.itk(Image(labels, on)), scan, output=tmp_path / "a.seg.dcm")
    assert np.array_equal(sitk.GetArrayFromImage(mrfreg.apply(IDENTITY, tmp_path / "a.seg.dcm", scan)), labels)


def test_a_plain_label_file_keeps_overlapping_structures_as_components(layered, scan, tmp_path):
    with pytest.warns(mrfreg.Notice, match="3 label maps"):
        mrfreg.apply(IDENTITY, layered, scan, output=tmp_path / "b.nii.gz")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "b.nii.gz")), LAYERS)
    assert np.array_equal(sitk.GetArrayFromImage(mrfreg.apply(IDENTITY, f"{layered}#target", scan)), LAYERS[..., 1])


def test_a_mask_is_all_the_structures_or_those_named(layered, scan):
    for suffix, radius in (("", 22), ("#Core#TARGET", 14)):
        mask = read_regions(f"{layered}{suffix}", "mask", read_volume(scan, "scan"))
        assert np.count_nonzero(mask.values) == np.count_nonzero(radius > RADII)
    with pytest.raises(mrfreg.InputError, match=r"no structure called 'GTV'. It has: Left"):
        read_regions(f"{layered}#GTV", "mask", read_volume(scan, "scan"))
    with pytest.raises(mrfreg.InputError, match="overlap"):
        read_label_map(layered, "label map")


@pytest.mark.filterwarnings("ignore::mrfreg.Notice")
def test_structures_are_checked_by_name_and_a_larger_one_is_not_cropped(layered, tmp_path):
    head = heads.itk(heads.scan(heads.STILL, "ct", (6.0, 6.0, 6.0)))
    drawn = {"core": exports.ball(GRID, np.zeros(3), 16), "Other": exports.ball(GRID, np.zeros(3), 5)}
    moving = exports.structure_set(tmp_path / "RS", drawn)
    row, alone = mrfreg.evaluate(head, head, IDENTITY, fixed_labels=layered, moving_labels=moving).figures["structures"]
    assert (row["name"], row["dice"]) == ("Core", pytest.approx(2 / 9, abs=0.02))
    assert (alone["name"], "dice" in alone) == ("Other", False)
    assert alone["carried_ml"] == pytest.approx(alone["moving_ml"], rel=0.1)


def square(half, z, x=0.0):
    return np.array([(x - half, -half, z), (x + half, -half, z), (x + half, half, z), (x - half, half, z)])


@pytest.mark.parametrize(
    ("contours", "true_ml"),
    [
        ([square(half, z) for z in (0, 3) for half in (12, 6, 3)], 6 * (576 - 144 + 36) / 1e3),  # an island in a hole
        ([square(6, z, x) for z in (0, 3) for x in (0, 6)], 6 * 12 * 18 / 1e3),  # two that overlap are joined
        ([square(6, z) for z in (0, 3, 3, 21, 24)], 12 * 144 / 1e3),  # two parts, and a contour stored twice
        ([square(6, z) for z in (0, 2, 4, 9, 14, 19)], 22.5 * 144 / 1e3),  # uneven slices
        ([square(6, 1.5)], 3 * 144 / 1e3),
        (exports.ball(exports.grid(degrees=(40, 25, 10)), np.zeros(3), 15), 4e-3 / 3 * np.pi * 15**3),
    ],
)
def test_the_volume_of_contours(tmp_path, contours, true_ml):
    (segment,) = read_structures_or_volume(
        exports.structure_set(tmp_path / "RS", {"A": contours}), "file", GRID
    ).segments
    assert segment.mask.volume_ml == pytest.approx(true_ml, rel=0.01)


def test_a_structure_that_the_reference_cuts_off_is_noticed(layered, scan):
    with pytest.warns(mrfreg.Notice, match=r"Of Target, (4\d|5\d)% lies beyond"):
        mrfreg.apply(motion((0, 0, 0), (0, 0, 30)), f"{layered}#Target", scan)
