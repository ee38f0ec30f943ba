"""python -m mrfreg.worker EXCHANGE_FOLDER KERNEL_FOLDER"""

import os
import sys
from pathlib import Path

from mrfreg.runtime import jit, process


def main(folder: str, kernel_cache: str) -> None:
    process.dedicate()
    os.environ["ITK_AUTOLOAD_PATH"] = ""
    os.environ.setdefault("NUMBA_CACHE_DIR", kernel_cache)
    requests, events = process.private_input(), open(os.dup(1), "w", encoding="ascii")  # noqa: SIM115
    os.dup2(2, 1)  # what libraries print must not get between the events
    jit.start_runtime()
    from mrfreg.worker.server import Server  # numpy and numba read the environment when they are imported

    Server(Path(folder), events).serve(requests)


if __name__ == "__main__":
    main(*sys.argv[1:])
