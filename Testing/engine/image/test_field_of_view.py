import numpy as np
import pytest

from heads import MOVED, STILL, TOLERANCE_MM, changed, register, scan
from mrfreg import phantom
from mrfreg.image.field_of_view import mask_blank_background
from mrfreg.registration.preparation import prepare

SHAPES = {
    "cylinder": lambda left, back, up: np.hypot(left - 8, back) < 58,
    "slab": lambda left, back, up: np.abs(up + 0.3 * back - 10) < 28,
    "box": lambda left, back, up: (np.abs(left - 10) < 52) & (np.abs(back) < 62) & (np.abs(up - 10) < 45),
    "fan": lambda left, back, up: (np.hypot(left, back) < 0.7 * (95 - up)) & (up > -25),
}


def cut(shape, contrast, fill):
    whole = scan(STILL, contrast, (2.0, 2.0, 2.0))
    inside = SHAPES[shape](*np.moveaxis(whole.grid.points(), -1, 0))
    return changed(whole, np.where(inside, whole.values, fill)), inside


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("contrast", "fill"), [("t1", 0), ("ct", -1000), ("ct", 0)])
def test_a_field_of_view_that_cuts_the_anatomy_is_no_edge(shape, contrast, fill):
    image, inside = cut(shape, contrast, fill)
    points = image.grid.points()[inside & (STILL.tissues(image.grid).values > 0)][::50]
    result = register(image, scan(MOVED, contrast))
    errors = np.linalg.norm(MOVED.unmoved(result.to_moving(points)) - points, axis=1)
    assert errors.mean() < TOLERANCE_MM
    assert not result.doubts


def test_noisy_air_is_data():
    scans = prepare(scan(STILL, "ct"), "fixed"), prepare(scan(MOVED, "t1"), "moving")
    assert mask_blank_background(*scans) == scans


def test_the_dark_ventricles_of_an_extracted_brain_are_anatomy():
    whole = scan(STILL, "t1", (2.0, 2.0, 2.0))
    tissues = STILL.tissues(whole.grid).values
    shaded = whole.values * np.linspace(0.1, 1, whole.grid.shape[1])[:, None]  # or its zeros would pass for padding
    brain = changed(whole, shaded * np.isin(tissues, (phantom.GREY, phantom.WHITE, phantom.TUMOUR)))
    masked = mask_blank_background(prepare(brain, "fixed"), prepare(whole, "moving"))[0]
    assert not masked.present[tissues == 0].any()
    assert masked.present[tissues == phantom.VENTRICLES].all()
