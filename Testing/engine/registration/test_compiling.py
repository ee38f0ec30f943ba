import commands
from mrfreg.registration import compiling

MISS = """
import subprocess, sys, time
from pathlib import Path
import doubling
from mrfreg.registration.compiling import compiling_ahead
from mrfreg.runtime.threads import using_threads

started = []

class Counted(subprocess.Popen):  # on Windows, Python's own modules start processes too
    def __init__(self, command, **more):
        super().__init__(command, **more)
        if command[0] == sys.executable:
            started.append(self)

subprocess.Popen = Counted
with using_threads(int(sys.argv[1])), compiling_ahead():
    doubling.twice(21)
    while started and started[0].poll() is None and not any(Path("kernels").rglob("lcc.*.nbc")):
        time.sleep(0.1)
print(len(started), all(process.poll() is not None for process in started))
"""


def test_other_processes_compile_only_after_a_miss_and_end_with_the_run(tmp_path):
    def run(threads):
        environment = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        done = commands.python(MISS, threads, cwd=tmp_path, environment=environment)
        assert done.stderr == ""
        return done.stdout.split()

    source = "from mrfreg.runtime.jit import kernel\n\n@kernel\ndef twice(x):\n    return {}\n"
    (tmp_path / "doubling.py").write_text(source.format("2 * x"))
    assert run(threads=1) == ["0", "True"]
    assert run(threads=2) == ["0", "True"]
    (tmp_path / "doubling.py").write_text(source.format("x + x + 0"))
    assert run(threads=2) == ["1", "True"]
    assert any(tmp_path.rglob("lcc.*.nbc"))


def test_every_call_that_compiles_a_kernel_runs():
    """The other processes' errors go unseen, and would only slow the first run."""
    for call in compiling._calls():
        assert call() is not None
