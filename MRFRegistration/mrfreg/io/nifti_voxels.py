"""Goes through a NIfTI file's voxels, to find what ITK would pass over: a cut-off file, and NaN."""

import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_BLOCK = 1 << 23
_GZIP = 16 + zlib.MAX_WBITS


def has_nan(path: Path, first: int, length: int, float_type: str | None) -> bool:
    """Among the `length` bytes from `first` on. A damaged file raises EOFError or zlib.error."""
    found, seen, left_over, order = False, 0, b"", "<"
    for block in _blocks(path, first + length):
        if not seen and block[:4] == (348).to_bytes(4, "big"):
            order = ">"
        if float_type:
            voxels = left_over + block[max(first - seen, 0) : max(first + length - seen, 0)]
            values = np.frombuffer(voxels, order + float_type, len(voxels) // np.dtype(float_type).itemsize)
            found, left_over = found or not np.isfinite(values).all(), voxels[values.nbytes :]
        seen += len(block)
    return found


def _blocks(path: Path, length: int) -> Iterator[bytes]:
    """At least `length` bytes, unpacked. The `gzip` module would wait for the GIL after every few kilobytes."""
    is_packed, unpacker = path.suffix.lower() == ".gz", zlib.decompressobj(_GZIP)
    with path.open("rb") as stream:
        while length > 0 or (is_packed and length == 0 and not unpacker.eof):  # the checksum comes last
            block = (unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail) or stream.read(_BLOCK)
            if not block:
                raise EOFError
            if is_packed:
                unpacker = zlib.decompressobj(_GZIP) if unpacker.eof else unpacker
                block = unpacker.decompress(block, _BLOCK)
            length -= len(block)
            yield block
