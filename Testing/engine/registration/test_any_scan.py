from functools import cache

import numpy as np
import pytest

import heads
import mrfreg
from heads import MOVED, STILL, WARPED, changed, error_mm, itk, part, placed, register, scan
from mrfreg.image.grid import Grid, Image, map_points
from mrfreg.io.itk_objects import to_itk_transform
from mrfreg.phantom import Head, rigid_motion
from mrfreg.registration import limits
from mrfreg.transforms.transform import Transform

POINTS = STILL.landmarks()[0]


@cache
def usual():
    return register(scan(STILL, "ct"), scan(WARPED, "t1")).to_moving(POINTS)


def restored(image, random):
    """The same scan with its axes stored in a random order and direction, and so of either handedness."""
    order, backward = random.permutation(3), random.random(3) < 0.5
    values = image.values.transpose(order)
    grid = Grid(values.shape, image.grid.matrix[:, [*order, 3]])
    grid = grid.window(backward * (np.array(grid.shape) - 1), grid.shape, np.where(backward, -1, 1))
    return Image(np.ascontiguousarray(np.flip(values, tuple(np.flatnonzero(backward)))), grid)


@pytest.mark.parametrize("seed", range(4))
def test_storage_order_and_handedness_do_not_matter(seed):
    random = np.random.default_rng(seed)
    result = register(restored(scan(STILL, "ct"), random), restored(scan(WARPED, "t1"), random))
    assert np.abs(result.to_moving(POINTS) - usual()).max() < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_intensity_scale_does_not_matter(seed):
    random = np.random.default_rng(seed)
    images = [
        changed(image, 10 ** random.uniform(-6, 6) * (image.values + random.uniform(-2000, 2000)))
        for image in (scan(STILL, "ct"), scan(WARPED, "t1"))
    ]
    assert np.linalg.norm(register(*images).to_moving(POINTS) - usual(), axis=1).mean() < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_where_the_pair_sits_in_the_world_does_not_matter(seed):
    pose = rigid_motion((0, 0, 0), np.random.default_rng(seed).uniform(-2000, 2000, 3))
    result = register(placed(scan(STILL, "ct"), pose), placed(scan(WARPED, "t1"), pose))
    assert np.abs(result.to_moving(map_points(pose, POINTS)) - map_points(pose, usual())).mean() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_how_the_pair_is_turned_in_the_world_does_not_matter(seed):
    """A turn changes which random samples are drawn, so here the answer is the same only to a sixth of a voxel."""
    pair, pose = (
        (scan(STILL, "ct"), scan(MOVED, "t1")),
        rigid_motion(np.random.default_rng(seed).uniform(-180, 180, 3), (50, 0, 900)),
    )
    plain, turned = register(*pair), register(*(placed(image, pose) for image in pair))
    differences = turned.to_moving(map_points(pose, POINTS)) - map_points(pose, plain.to_moving(POINTS))
    assert np.linalg.norm(differences, axis=1).mean() < 0.5


@pytest.mark.parametrize("scale", [0.05, 1000])
def test_a_mouse_or_micrometres_work_with_the_same_preset(scale):
    resize = np.diag([scale, scale, scale, 1])
    result = mrfreg.register(itk(placed(scan(STILL, "ct"), resize)), itk(placed(scan(WARPED, "t1"), resize)))
    assert error_mm(lambda points: result.to_moving(scale * points) / scale, WARPED) < 2.0
    assert limits.fitted(result.settings, *result.scans) == result.settings


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.int64, np.float64])
def test_any_voxel_type_is_kept(dtype):
    moving = scan(MOVED, "t1")
    result = register(scan(STILL, "ct"), changed(moving, (moving.values // 4).astype(dtype)), "fusion")
    warped = result.volume("warped").values
    assert error_mm(result.to_moving, MOVED) < 0.5
    assert warped.dtype == dtype
    assert 0 <= warped.min() < warped.max() <= moving.values.max() // 4


def spoilt(kind):
    """The CT and the MR, with one thing wrong."""
    ct, mr = scan(STILL, "ct"), scan(MOVED, "t1")
    left, back, _ = np.moveaxis(ct.grid.points(), -1, 0)
    outside = np.hypot(left, back) > 84
    with_ct = {
        "padding -2000": lambda: np.where(outside, -2000, ct.values),
        "padding -3024": lambda: np.where(outside, -3024, ct.values),
        "nan": lambda: np.where(outside | (np.random.default_rng(0).random(left.shape) < 0.02), np.nan, ct.values),
        "metal": lambda: np.where(np.hypot(left - 20, back + 40) < 6, 30_000, ct.values),
        "couch": lambda: np.where((np.abs(back - 96 + left**2 / 400) < 4) & (ct.values < -500), 800, ct.values),
    }
    with_mr = {
        "bias field": lambda: changed(mr, mr.values * np.exp(mr.grid.points()[..., 0] / 120)),
        "thick slices": lambda: scan(MOVED, "t1", (2.0, 2.0, 9.0)),
        "thin slab": lambda: part(mr, 0, 30, 10),
        "four slices": lambda: part(scan(MOVED, "t1", (2.0, 2.0, 6.0)), 0, 16, 4),
        "half the head": lambda: part(mr, 1, 0, 38),
        "extracted brain": lambda: changed(mr, mr.values * np.isin(MOVED.tissues(mr.grid).values, (3, 4, 5, 6, 8))),
        "slab among zeros": lambda: changed(
            mr, mr.values * (np.abs(np.arange(len(mr.values)) - 36) < 10)[:, None, None]
        ),
    }
    return (changed(ct, with_ct[kind]()), mr) if kind in with_ct else (ct, with_mr[kind]())


@pytest.mark.parametrize(
    "kind",
    [
        "padding -2000",
        "padding -3024",
        "nan",
        "metal",
        "couch",
        "bias field",
        "thick slices",
        "thin slab",
        "four slices",
        "half the head",
        "extracted brain",
        "slab among zeros",
    ],
)
@pytest.mark.filterwarnings("ignore::mrfreg.DoubtfulResult")
def test_what_spoils_a_scan_does_not_spoil_the_result(kind):
    ct, mr = spoilt(kind)
    rigid, result = register(ct, mr, "fusion"), register(ct, mr)
    fixed, moving = MOVED.landmarks(600)
    shared = mr.grid.contains(moving) & (
        np.abs(map_points(mr.grid.inverse, moving)[:, 0] - 36) < (10 if "zeros" in kind else 99)
    )
    assert np.linalg.norm(rigid.to_moving(fixed) - moving, axis=1)[shared].mean() < 2.0
    assert np.linalg.norm(result.to_moving(fixed) - moving, axis=1)[shared].mean() < 2.0
    assert kind in ("four slices", "thin slab", "extracted brain") or not result.doubts


@pytest.mark.parametrize("kind", ["padding -3024", "nan"])
def test_what_lies_outside_a_resampled_ct_is_air_and_its_padding_is_kept(kind):
    ct, mr = spoilt(kind)
    warped = heads.sitk.GetArrayFromImage(
        mrfreg.apply(to_itk_transform(Transform(MOVED.pose)), itk(ct), itk(mr), inverse=True)
    )
    assert warped.dtype == ct.values.dtype
    is_outside = ~ct.grid.contains(map_points(np.linalg.inv(MOVED.pose), mr.grid.points()))
    assert -1030 < np.median(warped[is_outside]) < -950
    assert np.isnan(warped).any() if kind == "nan" else warped.min() == -3024


def test_one_slice_registers_into_a_volume_and_not_the_other_way():
    plane, shifted = part(scan(STILL, "t1", (1.5, 1.5, 3.0)), 0, 38, 1), Head(rigid_motion((0, 0, 3), (3, -2, 1)))
    result = register(plane, scan(shifted, "t1"), "fusion")
    points = plane.grid.points()[0, 40:100:6, 30:80:6].reshape(-1, 3)
    assert np.linalg.norm(result.to_moving(points) - map_points(shifted.pose, points), axis=1).mean() < 0.7
    with pytest.raises(mrfreg.InputError, match="make the slice the fixed image"):
        register(scan(shifted, "t1"), plane)


def test_a_small_fixed_volume_far_away_has_a_sound_inverse_everywhere():
    whole, far = scan(STILL, "t1"), rigid_motion((0, 0, 0), (900, 0, -700))
    small = part(part(part(whole, 0, 22, 32), 1, 18, 40), 2, 12, 36)
    result = register(small, placed(scan(WARPED, "t1"), far))
    everywhere = whole.grid.padded(20).points()[::3, ::3, ::3].reshape(-1, 3)
    assert result.mapping.deformation.determinants_at(everywhere).min() > 0
    assert np.abs(result.to_fixed(result.to_moving(everywhere)) - everywhere).max() < 0.01
    assert result.to_moving(everywhere[:1]) == pytest.approx(map_points(result.mapping.matrix, everywhere[:1]))
    assert result.figures["inverse_residual_mm"]["max"] < 0.01
