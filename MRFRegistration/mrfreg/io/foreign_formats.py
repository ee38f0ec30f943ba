"""Formats that are not read, each with the way to convert it."""

from pathlib import Path

from mrfreg.errors import InputError

_Formats = dict[tuple[str, ...], tuple[str, str]]
_IMAGES: _Formats = {
    (".mnc", ".mnc2"): ("a MINC file", "convert it to NIfTI with mnc2nii"),
    (".par", ".rec"): ("a Philips PAR/REC file", "convert it to NIfTI with dcm2niix"),
    (".mif", ".mih"): ("an MRtrix file", "convert it to NIfTI with mrconvert"),
    (".brik", ".head"): ("an AFNI file", "convert it to NIfTI with 3dAFNItoNIFTI"),
    (".v",): ("an ECAT file", "convert it to NIfTI with dcm2niix"),
    (".hv", ".h33", ".i33"): ("an Interfile image", "convert it to NIfTI with medcon"),
    (".zip", ".7z", ".rar", ".tar", ".tgz", ".iso", ".bz2", ".xz", ".zst"): ("an archive", "unpack it first"),
    (".mrb", ".mrml"): ("a Slicer scene", "open it in Slicer and save the volume as NRRD"),
    (".stl", ".obj", ".ply", ".vtp", ".vtm"): ("a surface", "import it into a segmentation in Slicer, and save that"),
    (".npy", ".npz", ".raw"): ("a bare array with no geometry", "save it as NIfTI or NRRD with its voxel size"),
    (".vti",): ("a VTK XML image", "open it in Slicer and save it as NRRD"),
    (".svs", ".ndpi", ".czi", ".lif", ".nd2", ".lsm"): ("a microscope's own file", "export it from Fiji as NRRD"),
}
_TRANSFORMS: _Formats = {
    (".lta",): ("a FreeSurfer transform", "convert it with lta_convert --outitk"),
    (".m3z",): ("a FreeSurfer warp", "convert it with mri_warp_convert --outitk"),
    (".xfm",): ("a MINC transform", "convert it with lta_convert --inmni --outitk"),
    (".1d",): ("an AFNI matrix", "convert it to ITK's format with nitransforms"),
    (".x5",): ("an X5 transform", "convert it to ITK's format with nitransforms"),
    (".toml",): ("an elastix parameter file", "have transformix -def all write it as a displacement field"),
}
ELASTIX = _TRANSFORMS[(".toml",)]
BARE_MATRIX = (
    "a bare matrix, which FSL, greedy and NiftyReg each mean differently",
    "convert it with c3d_affine_tool -oitk",
)


def refusal(role: str, what: str, cure: str) -> InputError:
    return InputError(f"The {role} is {what}, which cannot be read: {cure}.")


def check_image(path: Path, role: str) -> None:
    if path.name.lower().endswith((".dcm.gz", ".nrrd.gz", ".mha.gz")):
        raise refusal(role, "compressed with gzip as a whole", "unpack it first")
    _check(path, role, _IMAGES)


def check_transform(path: Path, role: str) -> None:
    _check(path, role, _TRANSFORMS)


def _check(path: Path, role: str, formats: _Formats) -> None:
    for suffixes, (what, cure) in formats.items():
        if path.name.lower().removesuffix(".gz").endswith(suffixes):
            raise refusal(role, what, cure)
