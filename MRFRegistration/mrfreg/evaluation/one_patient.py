"""What shows that two scans are of one patient, and when their detail says that they are not."""

import numpy as np

from mrfreg.config.settings import Settings
from mrfreg.evaluation.metric_types import OnePatient
from mrfreg.evaluation.shared_detail import Detail, shared_detail
from mrfreg.image import intensity
from mrfreg.image.field_of_view import mask_blank_background
from mrfreg.image.grid import Image
from mrfreg.image.kinds import Kind, kind_of_values
from mrfreg.image.scan import Scan
from mrfreg.registration.linear import impossible_poses, start
from mrfreg.registration.linear.search import Search
from mrfreg.transforms.transform import Transform

_FAIR_FIT, _CLOSE_FIT = 0.25, 0.45
"""Credibilities. Two clean scans of brains share some central detail, but then their other edges fit less than fairly.

A phantom fits more closely than two people do, though it has no fine detail.
"""


def detail_of(search: Search, transform: Transform, is_one_modality: bool) -> Detail | None:
    """In the linear pose, and only if the edges as a whole bear it out. None for a slice, which shows too little."""
    if any(scan.grid.is_flat for scan in search.scans):
        return None
    detail = shared_detail(*search.scans, Transform(transform.matrix), is_one_modality)
    fit = impossible_poses.credibility(search, transform.matrix)
    return detail if (fit > _FAIR_FIT if detail is Detail.SHARED else fit < _CLOSE_FIT) else Detail.UNDECIDED


def evidence(detail: Detail | None, has_one_patient_id: bool) -> OnePatient | None:
    if has_one_patient_id:
        return "patient_id"
    return None if detail is None else "detail" if detail is Detail.SHARED else "unconfirmed"


def evidence_anew(
    scans: tuple[Scan, Scan], transform: Transform, settings: Settings | None, has_one_patient_id: bool
) -> OnePatient | None:
    """For a stored transform. The detail counts only if our own run took the scans to be of one patient."""
    if has_one_patient_id or settings is None or settings.subjects != "same":
        return evidence(None, has_one_patient_id)
    return evidence(detail_of(start.search_between(*mask_blank_background(*scans)), transform, False), False)


def check_detail(detail: Detail | None, scans: tuple[Scan, Scan], transform: Transform) -> list[str]:
    """Detail that matches once it is bent into place had only moved."""
    if detail is not Detail.UNLIKE:
        return []
    if transform.deformation and shared_detail(*scans, transform, True) is not Detail.UNLIKE:
        return []
    return ["Both scans show fine detail, yet none of it matches: they may be of two people, or much has moved."]


def are_of_one_modality(*images: Image) -> bool:
    """MR has no negative values. A scan that has them and is not plainly CT may be either."""
    return all(kind_of_values(image.values) is Kind.CT for image in images) or all(
        np.mean(intensity.some_values(image.values) < 0) < 0.01 for image in images
    )
