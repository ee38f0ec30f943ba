"""What differs between operating systems: paths, pipes, permissions. `.ci/run` repeats these under Wine."""

import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import commands
import heads
from mrfreg import InputError
from mrfreg.config import presets
from mrfreg.io import destination
from mrfreg.transforms.transform import Transform
from mrfreg.worker import exchange, protocol

NAME = "Müller 頭"
ROUND_TRIP = """
import locale, sys
from pathlib import Path
import numpy as np
from mrfreg.image.grid import Grid, Image
from mrfreg.transforms.transform import Transform
from mrfreg.io.images import read_image, save_image
from mrfreg.io.itk_transform_file import write_transform
from mrfreg.io.transforms import read_transform

stem, before = sys.argv[1], locale.setlocale(locale.LC_CTYPE)
picture = Image(np.arange(20, dtype=np.uint8).reshape(1, 4, 5), Grid((1, 4, 5), np.eye(4)[:, [2, 1, 0, 3]]), 2)
for suffix in (".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".tif"):
    save_image(picture, Path(stem + suffix))
    assert (read_image(stem + suffix, "scan").values == picture.values).all(), suffix
for suffix in (".h5", ".tfm", ".mat"):
    write_transform(Transform(np.diag([2.0, 3, 4, 1])), 3, Path(stem + suffix))
    assert read_transform(stem + suffix).matrix[1, 1] == 3, suffix
assert locale.setlocale(locale.LC_CTYPE) == before
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / NAME).mkdir()
    return tmp_path / NAME


def test_every_format_is_written_and_read_under_an_accented_path(folder):
    done = commands.python(ROUND_TRIP, folder / NAME)
    assert done.returncode == 0, done.stderr
    assert [path.name.partition(".")[0] for path in folder.iterdir()] == [NAME] * 9


def test_the_command_line_works_under_an_accented_path_and_spells_it_right(folder):
    fixed = heads.save(heads.scan(heads.STILL, "ct"), folder / "ct.nii.gz")
    moving = heads.save(heads.scan(heads.MOVED, "t1"), folder / "mr.mha")
    done = commands.mrfreg("register", fixed, moving, "-o", folder / "out", "--preset", "fusion")
    assert (done.returncode, done.stderr) == (0, "")
    transform, output = folder / "out" / "transform.h5", folder / f"{NAME}.nrrd"
    assert heads.error_mm(heads.through(heads.sitk.ReadTransform(transform)), heads.MOVED) < 0.5
    assert output.name in commands.mrfreg("apply", transform, moving, "--reference", fixed, "-o", output).stdout
    assert NAME in commands.mrfreg("register", fixed, folder / "missing.nii", "-o", folder).stderr


def test_the_worker_answers_over_pipes_and_leaves_when_they_close(folder):
    scans = protocol.Scans(heads.scan(heads.STILL, "ct"), heads.scan(heads.MOVED, "t1"))
    job = protocol.Register(
        scans, protocol.Guidance(), protocol.Checks(), presets.load("fusion"), protocol.WantedOutputs()
    )
    request = exchange.encode(protocol.Submit(1, job), folder, exchange.digest)
    with subprocess.Popen(
        [sys.executable, "-m", "mrfreg.worker", folder, folder.parent / "kernels"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | commands.ENVIRONMENT,
    ) as worker:
        watchdog = threading.Timer(commands.TIMEOUT_S, worker.kill)
        watchdog.daemon = True
        watchdog.start()
        worker.stdin.write(json.dumps(request).encode() + b"\n")
        worker.stdin.flush()
        events = (
            exchange.decode(json.loads(line), lambda _, name: exchange.read_item(folder / name))
            for line in worker.stdout
        )
        transform = next(event for event in events if not isinstance(event, protocol.Progressed)).reply.transform
        worker.stdin.close()
        assert worker.wait(commands.TIMEOUT_S) == 0
        watchdog.cancel()
    assert heads.error_mm(Transform.of(transform).to_moving, heads.MOVED) < 0.5
    assert not folder.exists()


def test_a_folder_that_refuses_everything_is_refused_at_the_first_try(tmp_path, monkeypatch):
    """As under an access list, where `os.access` says yes."""
    tries = []

    def refuse(*arguments):
        tries.append(arguments)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(InputError, match="not a folder that can be written to"):
        destination.check(tmp_path, ["a"], [])
    with pytest.raises(InputError, match="Access is denied"), destination.staged(tmp_path):
        pass
    assert len(tries) == 2


def test_the_scratch_folder_has_the_permissions_of_any_other(tmp_path):
    """On Windows, the files in it take theirs from it, and keep them when they move."""
    (tmp_path / "plain").mkdir()
    with destination.staged(tmp_path) as scratch:
        assert scratch.stat().st_mode == (tmp_path / "plain").stat().st_mode
        np.save(scratch / "a.npy", 1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "plain"]
