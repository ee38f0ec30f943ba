"""Small synthetic DICOM objects, written with pydicom alone."""

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from mrfreg.image.grid import Grid, map_points
from mrfreg.io.itk_objects import to_itk_transform
from mrfreg.phantom import rigid_motion
from mrfreg.transforms.transform import Transform

CT_FRAME, MR_FRAME, STUDY = "1.2.3.1", "1.2.3.2", "1.2.3.3"
PATIENT_ID, PATIENT_NAME = "QX7719", "Ümit^Phantom"
IDENTITY = sitk.AffineTransform(3)
CLASSES = {
    "CT": uid.CTImageStorage,
    "MR": uid.MRImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "NM": uid.NuclearMedicineImageStorage,
    "RTDOSE": uid.RTDoseStorage,
    "RTSTRUCT": uid.RTStructureSetStorage,
    "REG": uid.SpatialRegistrationStorage,
}


def grid(shape=(20, 48, 56), spacing=(3.0, 1.5, 1.25), degrees=(0, 0, 0)):
    """Right-handed, and centred on the origin."""
    matrix = np.eye(4)
    matrix[:3, :3] = rigid_motion(degrees, (0, 0, 0))[:3, 2::-1] * spacing
    matrix[:3, 3] = -matrix[:3, :3] @ (np.array(shape) - 1) / 2
    return Grid(shape, matrix)


def texture(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 2000, shape).astype("<i2")


def motion(degrees, shift_mm):
    return to_itk_transform(Transform(rigid_motion(degrees, shift_mm)))


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def dataset(modality, series=1, frame=CT_FRAME, pixels=None, **attributes):
    one = item(
        SpecificCharacterSet="ISO_IR 100", SOPClassUID=CLASSES[modality], SOPInstanceUID=uid.generate_uid(),
        Modality=modality, StudyInstanceUID=STUDY, SeriesInstanceUID=f"1.2.3.4.{series}", SeriesNumber=series,
        FrameOfReferenceUID=frame, PatientID=PATIENT_ID, PatientName=PATIENT_NAME, StudyDate="20240131",
        PatientPosition="HFS",
    )  # fmt: skip
    if pixels is not None:
        bits = 8 * pixels.itemsize
        one.update(
            item(
                Rows=pixels.shape[-2], Columns=pixels.shape[-1], SamplesPerPixel=1, BitsAllocated=bits, BitsStored=bits,
                HighBit=bits - 1, PixelRepresentation=int(pixels.dtype.kind == "i"), PixelData=pixels.tobytes(),
                PhotometricInterpretation="MONOCHROME2", ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
            )
        )  # fmt: skip
        one.update({"NumberOfFrames": len(pixels)} if pixels.ndim == 3 else {})
    one.update(attributes)
    return one


def save(one, path):
    one.file_meta = FileMetaDataset()
    one.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    one.save_as(path, enforce_file_format=True)
    return path


def plane(on, number):
    return {
        "ImagePositionPatient": decimals(map_points(on.matrix, np.array([number, 0, 0]))),
        "ImageOrientationPatient": decimals(on.axes[:, [2, 1]].T),
        "PixelSpacing": decimals(on.spacing_mm[1:]),
        "SliceThickness": decimals(on.spacing_mm[0])[0],
    }


def series(folder, values, on, modality="CT", number=1, frame=CT_FRAME, planes=None, prefix="IM", **attributes):
    for n in planes or range(len(values)):
        one = dataset(modality, number, frame, values[n], InstanceNumber=n + 1, **plane(on, n), **attributes)
        save(one, folder / f"{prefix}{number}_{n}")
    return folder


def enhanced(path, pixels, on, planes, own=lambda n: {}):
    """Frame n lies on plane `planes[n]`, and has the further functional groups `own(n)`."""
    first = plane(on, 0)
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=first["ImageOrientationPatient"])],
        PixelMeasuresSequence=[item(PixelSpacing=first["PixelSpacing"], SliceThickness=first["SliceThickness"])],
    )
    groups = [
        item(PlanePositionSequence=[item(ImagePositionPatient=plane(on, k)["ImagePositionPatient"])], **own(n))
        for n, k in enumerate(planes)
    ]
    attributes = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": groups}
    return save(dataset("MR", pixels=pixels, SOPClassUID=uid.EnhancedMRImageStorage, **attributes), path)


def ball(on, centre, radius):
    """Circles on the grid's planes."""
    angles, normal = np.linspace(0, 2 * np.pi, 60, endpoint=False)[:, None], on.axes[:, 0]
    circle = np.cos(angles) * on.axes[:, 2] + np.sin(angles) * on.axes[:, 1]
    heights = [normal @ (on.matrix[:3, 3] + k * on.matrix[:3, 0] - centre) for k in range(on.shape[0])]
    return [centre + h * normal + np.sqrt(radius**2 - h**2) * circle for h in heights if abs(h) < radius]


def structure_set(path, structures, frame=MR_FRAME):
    """`structures` has a list of contours for each name. A contour of one point is a point of interest."""
    one = dataset("RTSTRUCT", 60, frame, StructureSetLabel="Targets")
    one.StructureSetROISequence, one.ROIContourSequence, one.RTROIObservationsSequence = [], [], []
    for number, (name, contours) in enumerate(structures.items(), 1):
        drawn = [
            item(
                ContourGeometricType="POINT" if len(points) == 1 else "CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
                ContourData=decimals(points),
            )
            for points in contours
        ]
        one.StructureSetROISequence.append(item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame))
        colour = [200, 20 * number % 256, 0]
        one.ROIContourSequence.append(item(ReferencedROINumber=number, ROIDisplayColor=colour, ContourSequence=drawn))
        one.RTROIObservationsSequence.append(
            item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="PTV")
        )
    return save(one, path)


def dose(path, gray, on, frame=MR_FRAME, planes=None):
    planes = planes or list(range(len(gray)))
    plan = item(ReferencedSOPClassUID=uid.RTPlanStorage, ReferencedSOPInstanceUID="1.2.3.5")
    one = dataset(
        "RTDOSE", 70, frame, np.rint(gray[planes] * 1e5).astype("<u4"), DoseGridScaling="1e-5", DoseUnits="GY",
        DoseType="PHYSICAL", DoseSummationType="PLAN", ReferencedRTPlanSequence=[plan],
        FrameIncrementPointer=0x3004000C,
        GridFrameOffsetVector=decimals(on.spacing_mm[0] * np.array(planes)), **plane(on, 0),
    )  # fmt: skip
    return save(one, path)
