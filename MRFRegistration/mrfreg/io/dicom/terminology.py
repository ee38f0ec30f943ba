"""A segment's coded meaning, between DICOM's sequences and the entry that Slicer keeps among a segment's tags."""

import re

from pydicom import Dataset

from mrfreg.image.segmentation import Segment
from mrfreg.io.dicom.datasets import text
from mrfreg.io.dicom.derived import code

_CATEGORY, _TYPE_MODIFIER = "SegmentedPropertyCategoryCodeSequence", "SegmentedPropertyTypeModifierCodeSequence"
_REGION, _REGION_MODIFIER = "AnatomicRegionSequence", "AnatomicRegionModifierSequence"


def as_fields(entry: Dataset, type_keyword: str) -> dict[str, str]:
    def first(dataset: Dataset, keyword: str) -> Dataset:
        return Dataset(dataset[keyword][0] if dataset.get(keyword) else {})

    def written(one: Dataset) -> str:
        return "^".join(
            re.sub("[~^|]", " ", text(one, key)) for key in ("CodingSchemeDesignator", "CodeValue", "CodeMeaning")
        )

    kind, region = first(entry, type_keyword), first(entry, _REGION)
    if not kind:
        return {}
    parts = [
        "Segmentation category and type - DICOM master list",
        *map(written, (first(entry, _CATEGORY), kind, first(kind, _TYPE_MODIFIER))),
        "Anatomic codes - DICOM master list",
        *map(written, (region, first(region, _REGION_MODIFIER))),
    ]
    return {"Tags": f"TerminologyEntry:{'~'.join(parts)}|"}


def as_codes(segment: Segment, type_keyword: str) -> Dataset:
    """Empty if the segment has no terminology."""
    match = re.search(r"TerminologyEntry:([^|]*)", segment.fields.get("Tags", ""))
    parts = ((match[1] if match else "").split("~") + [""] * 7)[:7]
    category, kind, modifier, region, region_modifier = (
        [code(words[1], words[2][:64], words[0])] if len(words := parts[n].split("^")) == 3 and all(words) else []
        for n in (1, 2, 3, 5, 6)
    )
    entry = Dataset()
    for keyword, codes, inner_keyword, inner in (
        (_CATEGORY, category, "", []),
        (type_keyword, kind, _TYPE_MODIFIER, modifier),
        (_REGION, region, _REGION_MODIFIER, region_modifier),
    ):
        if codes:
            setattr(entry, keyword, codes)
        if codes and inner:
            setattr(codes[0], inner_keyword, inner)
    return entry
