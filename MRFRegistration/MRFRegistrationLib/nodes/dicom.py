"""What Slicer knows of a node that was loaded from its DICOM database."""

import slicer

from MRFRegistrationLib.nodes.space import Node


def instance_uids(node: Node) -> list[str]:
    return str(node.GetAttribute("DICOM.instanceUIDs") or "").split()


def is_in_database(node: Node) -> bool:
    return node is not None and bool(_files(instance_uids(node)[:1]))


def files_of(node: Node) -> list[str]:
    """Empty unless all of them are in the database."""
    return _files(instance_uids(node))


def _files(uids: list[str]) -> list[str]:
    database = slicer.dicomDatabase if uids else None
    files = [str(database.fileForInstance(uid)) for uid in uids] if database and database.isOpen else []
    return files if all(files) else []


def patient_fact(node: Node, attribute: str) -> str:
    hierarchy = node.GetScene().GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node)
    patient = item and hierarchy.GetItemAncestorAtLevel(item, "Patient")
    return str(hierarchy.GetItemAttribute(patient, f"DICOM.{attribute}")).strip() if patient else ""


def are_different_patients(first: Node, second: Node) -> bool:
    """Whether both came from DICOM, with patient IDs that differ."""
    ids = {patient_fact(node, "PatientID") for node in (first, second)}
    return len(ids) == 2 and "" not in ids


def have_one_patient_id(first: Node, second: Node) -> bool:
    ids = {patient_fact(node, "PatientID") for node in (first, second)}
    return len(ids) == 1 and "" not in ids


def identifying_words(node: Node) -> str:
    """The patient and the volume's name. They may go only in a report whose user asked for them."""
    leads = {"PatientName": "", "PatientID": "ID ", "PatientBirthDate": "born "}
    facts = [lead + text for key, lead in leads.items() if (text := patient_fact(node, key))]
    return ", ".join([*facts, node.GetName()])
