"""Messages through JSON and files."""

import json

import numpy as np

import commands
import planes
from mrfreg.config import presets
from mrfreg.worker import exchange, protocol


def test_a_request_comes_back_typed_and_its_list_of_images_is_read_only_on_use(tmp_path):
    images, settings, reads = [planes.plane(seed=n) for n in range(3)], presets.load("heart"), []
    names = [protocol.LabelName(4, '{"$file": "ü"}')]
    sent = protocol.Submit(7, protocol.BuildAtlas(images, images[:1], names, settings, "C:\\Müller", True))
    line = json.dumps(exchange.encode(sent, tmp_path, exchange.digest))
    assert line.isascii()
    assert exchange.files_in(json.loads(line)) == {path.name for path in tmp_path.iterdir()}

    def read(place, name):
        reads.append(place)
        return exchange.read_item(tmp_path / name)

    request = exchange.decode(json.loads(line), read, is_lazy=True).request
    assert (request.names, request.settings, request.folder, reads) == (names, settings, "C:\\Müller", [])
    assert all(np.array_equal(got.values, image.values) for got, image in zip(request.images, images, strict=True))


def test_the_worker_loads_without_the_packages_that_slicer_lacks():
    lacking = "click", "gdcm", "loky", "nibabel", "skimage", "tqdm"
    done = commands.python(f"import sys; sys.modules.update(dict.fromkeys({lacking})); import mrfreg.worker.jobs")
    assert done.stderr == ""
