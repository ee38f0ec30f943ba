import pytest

import heads
from mrfreg import InputError
from mrfreg.io.transforms import read_transform

VOLUME = heads.scan(heads.STILL, "ct", (6.0, 6.0, 6.0))


def test_an_image_is_no_transform(tmp_path):
    with pytest.raises(InputError, match="ordinary image"):
        read_transform(heads.save(VOLUME, tmp_path / "a.nrrd"))
