"""Hands a path to SimpleITK, which on Windows would open only those in ASCII."""

import ctypes
import locale
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mrfreg.errors import InputError
from mrfreg.runtime import native_output

_ENABLE_PER_THREAD_LOCALE = 1
_LONGEST_PATH = 32_768


@contextmanager
def itk_path(path: Path, failure: str, writing: bool = False) -> Iterator[str]:
    """The name to give SimpleITK within the block. Its errors, a page of C++ each, become the sentence `failure`."""
    try:
        with _utf8_file_names(), native_output.file_call():
            yield _short_name(path, writing) if path.suffix.lower() in (".tif", ".tiff") else str(path)
    except RuntimeError as error:
        raise InputError(failure) from error


if sys.platform == "win32":

    @contextmanager
    def _utf8_file_names() -> Iterator[None]:
        """SimpleITK passes UTF-8 to the C library, which reads it by the locale. Only this thread's is changed."""
        runtime = ctypes.CDLL("ucrtbase")
        mode, previous = runtime._configthreadlocale(_ENABLE_PER_THREAD_LOCALE), locale.setlocale(locale.LC_CTYPE)
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
        try:
            yield
        finally:
            locale.setlocale(locale.LC_CTYPE, previous)
            runtime._configthreadlocale(mode)

    def _short_name(path: Path, writing: bool) -> str:
        """The TIFF library goes past the C library and its locale, so it gets the file's 8.3 name."""
        if str(path).isascii():
            return str(path)
        if writing:
            path.touch()
        name = ctypes.create_unicode_buffer(_LONGEST_PATH)
        if not ctypes.windll.kernel32.GetShortPathNameW(str(path), name, len(name)) or not name.value.isascii():
            raise InputError(f"On this drive, a TIFF file's path can have only unaccented Latin letters: {path}")
        return name.value

else:

    @contextmanager
    def _utf8_file_names() -> Iterator[None]:
        yield

    def _short_name(path: Path, writing: bool) -> str:
        return str(path)
