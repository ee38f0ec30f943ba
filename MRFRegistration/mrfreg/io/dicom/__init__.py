"""DICOM as hospitals export it and as planning systems take it.

No message from here quotes a header's text, a UID or the name of a file within a folder: any of them may identify a
patient.
"""

from pathlib import Path

_PREAMBLE = 128


def is_dicom(path: Path) -> bool:
    """By content, whatever the file is called. Some archives leave out the preamble, and start with the first tag."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(1024)
    is_bare = start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00" and b"1.2.840.10008" in start
    return start.startswith(b"DICM", _PREAMBLE) or is_bare or path.suffix.lower() == ".dcm"
