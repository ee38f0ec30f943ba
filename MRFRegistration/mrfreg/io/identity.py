"""Whose a DICOM object is, and which frame of reference it lies in. It is compared, and never shown."""

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mrfreg.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

OTHER_PATIENT = "The two have different patient IDs: check that they are of one patient."


@dataclass(frozen=True)
class Identity:
    """Each is empty if it is not known."""

    patient_id: str = field(default="", repr=False)
    frame: str = field(default="", repr=False)

    @staticmethod
    def of(dataset: "Dataset") -> "Identity":
        return Identity(*(str(dataset.get(key) or "").strip() for key in ("PatientID", "FrameOfReferenceUID")))

    @property
    def frame_fingerprint(self) -> str:
        return hashlib.sha256(self.frame.encode()).hexdigest()[:16] if self.frame else ""

    def is_other_patient(self, other: "Identity") -> bool:
        return bool(self.patient_id and other.patient_id and self.patient_id != other.patient_id)

    def is_same_patient(self, other: "Identity") -> bool:
        return bool(self.patient_id) and self.patient_id == other.patient_id

    def check_drawn_on(self, scan: "Identity", role: str) -> None:
        if self.frame and scan.frame and self.frame != scan.frame:
            raise InputError(
                f"The {role} was drawn in another frame of reference than its scan's: carry it there first."
            )


UNKNOWN = Identity()
