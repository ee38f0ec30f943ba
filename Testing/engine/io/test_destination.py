import pytest

from mrfreg import InputError
from mrfreg.io import destination


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failure_while_writing_leaves_earlier_outputs_whole(tmp_path, failure):
    (tmp_path / "transform.h5").write_text("earlier")
    with pytest.raises((KeyboardInterrupt, InputError)), destination.staged(tmp_path) as scratch:
        (scratch / "transform.h5").write_text("half of a la")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
