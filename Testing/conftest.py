import hashlib
import locale
import os
import tempfile
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# One cache of compiled kernels for the tests and every process they start.
_checkout = hashlib.sha256(__file__.encode()).hexdigest()[:12]
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(tempfile.gettempdir()) / f"mrfreg-kernels-{_checkout}"))
if os.name == "nt":  # for the tests' own calls to SimpleITK; the processes that they start get no such help
    locale.setlocale(locale.LC_CTYPE, ".UTF-8")
