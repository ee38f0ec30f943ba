"""The cache of compiled kernels never stops a run."""

import pytest

import commands

KERNEL = "from mrfreg.runtime.jit import kernel\n\n@kernel\ndef twice(x):\n    return 2 * x\n"


RUN = "import doubling; print(doubling.twice(21), sum(doubling.twice.stats.cache_hits.values()))"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "doubling.py").write_text(KERNEL)

    def run(before=""):
        done = commands.python(f"{before}\n{RUN}", cwd=tmp_path, environment={"NUMBA_CACHE_DIR": str(tmp_path / "c")})
        assert done.stderr == ""
        answer, hits = done.stdout.split()
        assert answer == "42"
        return "loaded" if int(hits) else "compiled"

    return run


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_made_again(run, tmp_path, pattern):
    assert run() == "compiled"
    (file,) = tmp_path.rglob(pattern)
    for damaged in (b"", file.read_bytes()[:-40], bytes(file.stat().st_size)):
        file.write_bytes(damaged)
        assert run() == "compiled"
    assert run() == "loaded"


def test_a_kernel_that_was_saved_under_other_argument_types_is_made_again(run, tmp_path):
    assert run("import doubling; doubling.twice(0.5)") == "compiled"
    for_floats, for_whole_numbers = sorted(tmp_path.rglob("*.nbc"))
    for_whole_numbers.write_bytes(for_floats.read_bytes())
    assert (run(), run()) == ("compiled", "loaded")


@pytest.mark.parametrize("call", ["mkdir", "replace"])
def test_a_run_goes_on_where_no_folder_can_be_made_or_no_file_finished(run, tmp_path, call):
    assert run(f"import os\ndef refuse(*_): raise OSError(30, 'Read-only')\nos.{call} = refuse") == "compiled"
    assert list(tmp_path.rglob("*.nb?")) == []


def test_loading_a_kernel_does_not_import_the_compiler(run):
    check = "import atexit, sys\natexit.register(lambda: 'numba.np.linalg' in sys.modules and sys.stderr.write('slow'))"
    assert (run(), run(check)) == ("compiled", "loaded")


def test_numba_is_not_imported_until_a_kernel_is_called():
    done = commands.python("import sys, mrfreg; mrfreg.register; print('numba' in sys.modules)")
    assert done.stdout.split() == ["False"]
