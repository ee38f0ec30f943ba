import numpy as np
import pytest
from PIL import Image as Picture

import bodies
import mrfreg
from commands import mrfreg as command


def test_flow_files_follow_middlebury_and_layers_sharpen_the_boundary(tmp_path):
    *frames, truth = bodies.disc_on_wall()
    for number, frame in enumerate(frames):
        Picture.fromarray(frame).save(tmp_path / f"{number}.png", dpi=(300, 300))
    assert command("flow", "0.png", "1.png", "-o", "flow.flo", cwd=tmp_path).returncode == 0
    assert np.fromfile(tmp_path / "flow.flo", "<f4,<i4,<i4", 1).tolist() == [(202021.25, 160, 120)]
    found = {"layers": np.fromfile(tmp_path / "flow.flo", "<f4", offset=12).reshape(truth.shape)}
    found |= {name: mrfreg.flow(*frames, method=name).vectors for name in ("first-order", "regular")}
    errors = {name: np.linalg.norm(flow - truth, axis=-1).mean() for name, flow in found.items()}
    assert errors["layers"] < 0.7 * errors["regular"]
    assert max(errors.values()) < 0.4
    red, green, blue = Picture.open(tmp_path / "flow.png").getpixel((80, 60))
    assert red > blue > green  # to the right and up
    assert command("flow", "0.png", "0.png", "-o", "1.flo", cwd=tmp_path).returncode == 2


def test_frames_of_different_scenes_are_doubted_and_of_different_sizes_refused():
    first, other = bodies.disc_on_wall()[0], 128 + 30 * bodies.texture((120, 160), 7)
    with pytest.warns(mrfreg.DoubtfulResult):
        mrfreg.flow(first, other, method="first-order")
    with pytest.raises(mrfreg.InputError, match="differ in size"):
        mrfreg.flow(first, first[1:])
