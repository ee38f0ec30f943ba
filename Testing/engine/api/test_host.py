"""As a library, the engine leaves the program that imports it alone."""

import inspect
import struct

import pytest

import commands
import heads
import mrfreg
import planes

READS_A_SHEARED_FILE = """
import os, sys
import SimpleITK as sitk

def state():
    try:
        sitk.ReadImage(sys.argv[1])
    except RuntimeError:
        return "refused", dict(os.environ), sitk.ProcessObject.GetGlobalWarningDisplay()

before = state()
import mrfreg
from mrfreg.io.images import read_image
assert mrfreg.register and read_image(sys.argv[1], "scan").grid.is_sheared
assert before and state() == before
"""
OUTLIVES_THE_MAIN_THREAD = """
import sys, threading

def late():
    threading.main_thread().join()
    print(register(*sys.argv[1:], threads=2).figures["jacobian"]["folded_voxels"])

from mrfreg import register  # here, since scipy cannot be imported once the main thread has ended
threading.Thread(target=late).start()
"""


def test_simpleitk_behaves_as_before_even_after_we_have_read_a_sheared_file(tmp_path):
    path = heads.save(heads.scan(heads.STILL, "ct", (6.0, 6.0, 6.0)), tmp_path / "sheared.nii")
    data = bytearray(path.read_bytes())
    data[252:256] = struct.pack("<2h", 0, 1)
    data[280:328] = struct.pack("<12f", -6, 0, 0, 80, 0, -5.7, 0, 100, 0, 1.9, 6, -90)
    path.write_bytes(data)
    done = commands.python(READS_A_SHEARED_FILE, path)
    assert done.returncode == 0, done.stderr


def test_a_thread_that_outlives_the_main_one_can_register(tmp_path):
    images = planes.plane(), planes.plane(to_unmoved=planes.ripple)
    done = commands.python(OUTLIVES_THE_MAIN_THREAD, *planes.saved(list(map(heads.itk, images)), tmp_path))
    assert (done.stdout, done.stderr) == ("0\n", "")


@pytest.mark.parametrize("name", [name for name in mrfreg.__all__ if name.islower()])
def test_each_export_is_a_function_that_documents_every_parameter(name):
    function = getattr(mrfreg, name)
    assert inspect.isfunction(function)  # and not a subpackage of the same name
    documented = inspect.getdoc(function).partition("Args:")[2].partition("Returns:")[0]
    named = {word for line in documented.splitlines() for word in line.strip().partition(":")[0].split(", ")}
    assert named >= set(inspect.signature(function).parameters)
    assert f"mrfreg.{name}(" in function.__doc__
