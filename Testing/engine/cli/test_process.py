"""How the command line's process starts and ends."""

import commands
import heads


def test_it_exits_through_the_interpreters_own_shutdown():
    done = commands.mrfreg("presets", before="import atexit; atexit.register(print, 'tidied up')")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "tidied up")


def test_a_native_crash_is_reported_even_while_a_file_is_being_read(tmp_path):
    scan = heads.save(heads.scan(heads.STILL, "ct", (6.0, 6.0, 6.0)), tmp_path / "a.nrrd")
    crash = "import os, SimpleITK as sitk; sitk.ImageFileReader.Execute = lambda reader: os.abort()"
    done = commands.mrfreg("register", scan, scan, "-o", tmp_path / "out", before=crash)
    assert done.returncode not in (0, 2, 3)
    assert "Aborted" in done.stderr
    assert "itk_reader.py" in done.stderr


def test_a_damaged_file_gets_one_line_and_other_native_output_gets_through(tmp_path):
    (tmp_path / "cut.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(50))
    (tmp_path / "points.csv").write_text("1,2,3\n")
    native = "import atexit, os; atexit.register(os.write, 2, b'from C')"
    done = commands.mrfreg("apply", "cut.h5", "points.csv", "-o", "out.csv", cwd=tmp_path, before=native)
    ours, theirs = done.stderr.splitlines()
    assert ("is damaged" in ours, theirs) == (True, "from C")
