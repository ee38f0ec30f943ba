import gzip
import zlib

import numpy as np
import pytest

from mrfreg.io import nifti_voxels

HEADER = (348).to_bytes(4, "little").ljust(353, b"\0")
VALUES = np.random.default_rng(0).random(300, np.float32)


@pytest.fixture
def has_nan(tmp_path, monkeypatch):
    monkeypatch.setattr(nifti_voxels, "_BLOCK", 101)  # so that numbers straddle the blocks

    def check(content, name="a.nii.gz"):
        (tmp_path / name).write_bytes(content)
        return nifti_voxels.has_nan(tmp_path / name, len(HEADER), VALUES.nbytes, "f4")

    return check


@pytest.mark.parametrize("place", [None, *range(0, 300, 23), 299])
def test_a_nan_is_found_anywhere_in_a_plain_file_a_packed_one_and_one_packed_in_parts(has_nan, place):
    content = HEADER + np.where(np.arange(300) == place, np.float32(np.nan), VALUES).tobytes()
    parts = gzip.compress(content[:700]) + gzip.compress(content[700:]) + bytes(50)
    found = has_nan(content + b"\xff" * 8, "a.nii"), has_nan(gzip.compress(content)), has_nan(parts)
    assert found == (place is not None,) * 3


def test_a_file_that_is_cut_off_or_altered_is_noticed(has_nan):
    content = HEADER + VALUES.tobytes()
    packed = gzip.compress(content)
    for damaged in (packed[:-3], packed[:600], packed[:-8] + bytes(4) + packed[-4:], gzip.compress(content[:-1])):
        with pytest.raises((EOFError, zlib.error)):
            has_nan(damaged)
