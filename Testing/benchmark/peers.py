"""Other registration tools, each in a process of its own: `python peers.py PEER CASE_AS_JSON`.

Each leaves result.h5, or a displacement field result.nii, in the working folder.
Its seconds cover the registration call alone.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

_GRIDS_MM = {"brain": 16.0, "heart": 10.0, "breathing": 16.0, "abdomen": 16.0}


def run_peer(name, case, folder):
    """The transform's file and the seconds taken."""
    command = [sys.executable, "-P", __file__, name, json.dumps(case, default=str)]
    seconds = float(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout.split()[-1])
    return next(Path(folder).glob("result.*")), seconds


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def elastix(case, folder):
    """Its default maps, with mutual information on 2,048 random samples and a grid to suit the scans."""
    import itk

    parameters = itk.ParameterObject.New()
    stages = {"rigid": True, "affine": case.get("between_subjects"), "bspline": case.get("model") != "rigid"}
    for stage in (name for name, wanted in stages.items() if wanted):
        own = dict(parameters.GetDefaultParameterMap(stage, 4, _GRIDS_MM.get(case.get("preset"), 24.0)))
        own |= {"Metric": ["AdvancedMattesMutualInformation"], "Registration": ["MultiResolutionRegistration"]}
        own |= {"MaximumNumberOfIterations": ["500" if stage == "bspline" else "250"], "ImageSampler": ["Random"]}
        own |= {"NumberOfSpatialSamples": ["2048"], "AutomaticTransformInitialization": ["true"]}
        own |= {"WriteResultImage": ["false"], "ErodeMask": ["false"]}
        if _is_thin(case):
            own["ImagePyramidSchedule"] = [str(n) for factor in (8, 4, 2, 1) for n in (factor, factor, 1)]
        else:
            own |= {f"{role}ImagePyramid": [f"{role}RecursiveImagePyramid"] for role in ("Fixed", "Moving")}
        parameters.AddParameterMap(own)
    fixed, moving = (itk.imread(case[role], itk.F) for role in ("fixed", "moving"))
    method = itk.ElastixRegistrationMethod.New(fixed, moving, parameter_object=parameters)
    if "fixed_mask" in case:
        method.SetFixedMask(itk.imread(case["fixed_mask"], itk.UC))
    _, seconds = timed(method.Update)
    field = itk.transformix_deformation_field(
        moving, method.GetTransformParameterObject(), output_directory=str(folder)
    )
    _write_field(itk.array_from_image(field), case, folder)
    return seconds


def ants(case, folder):
    """ANTsPy's SyN or Rigid. Within a modality SyN uses local correlation, and otherwise its default."""
    import ants as library

    images = [library.image_read(case[role]) for role in ("fixed", "moving")]
    mask = library.image_read(case["fixed_mask"]) if "fixed_mask" in case else None
    kind = "Rigid" if case.get("model") == "rigid" else "SyN"
    options = {} if case.get("multimodal") else {"syn_metric": "CC", "syn_sampling": 2}
    found, seconds = timed(
        lambda: library.registration(*images, kind, mask=mask, outprefix=f"{folder}/ants", **options)
    )
    parts = [
        sitk.ReadTransform(path)
        if path.endswith(".mat")
        else sitk.DisplacementFieldTransform(sitk.ReadImage(path, sitk.sitkVectorFloat64))
        for path in reversed(found["fwdtransforms"])
    ]
    sitk.WriteTransform(sitk.CompositeTransform(parts), str(folder / "result.h5"))
    return seconds


def greedy(case, folder):
    """Its quick start: 100x50x10 iterations, of NCC 2x2x2 within a modality and NMI across."""
    from picsl_greedy import Greedy3D

    program, is_rigid, files = Greedy3D(), case.get("model") == "rigid", {}
    for role in ("fixed", "moving", *["fixed_mask"] * ("fixed_mask" in case)):
        image, files[role] = sitk.ReadImage(case[role], sitk.sitkFloat32), f"{role}.nii"
        sitk.WriteImage(sitk.Expand(image, [1, 1, 3]) if _is_thin(case) and not is_rigid else image, files[role])
    common = f"-V 0 -float -i fixed.nii moving.nii -n 100x50x10 -m {'NMI' if case.get('multimodal') else 'NCC 2x2x2'}"
    common += " -gm fixed_mask.nii" * ("fixed_mask" in case)
    stages = [f"-a -dof {12 if case.get('between_subjects') else 6} -ia-image-centers -o linear.mat"]
    stages += ["-it linear.mat -o warp.nii"] * (not is_rigid)
    _, seconds = timed(lambda: [program.execute(f"{common} {stage}") for stage in stages])
    program.execute(f"-V 0 -wp 0 -rf fixed.nii -r {'warp.nii ' * (not is_rigid)}linear.mat -rc result.nii")
    return seconds


def simplex(case, folder):
    """Rigid, by downhill simplex on mutual information, from SimpleITK."""
    fixed, moving = (sitk.ReadImage(case[role], sitk.sitkFloat32) for role in ("fixed", "moving"))
    centres = sitk.CenteredTransformInitializerFilter.GEOMETRY
    transform = sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform(), centres)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1, 40_000 / fixed.GetNumberOfPixels()), seed=1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsAmoeba(8.0, 400, 0.01, 1e-5, withRestarts=True)
    method.SetOptimizerScales([100, 100, 100, 1, 1, 1])  # a radian moves a head's surface about 100 mm
    method.SetShrinkFactorsPerLevel([1, 1, 1])
    method.SetSmoothingSigmasPerLevel([4, 2, 0])
    method.SetInitialTransform(transform, inPlace=True)
    _, seconds = timed(lambda: method.Execute(fixed, moving))
    sitk.WriteTransform(transform, str(folder / "result.h5"))
    return seconds


def _is_thin(case):
    """Too few slices for a pyramid that shrinks every axis."""
    return min(min(sitk.ReadImage(case[role]).GetSize()) for role in ("fixed", "moving")) < 20


def _write_field(vectors, case, folder):
    field = sitk.GetImageFromArray(np.asarray(vectors, np.float32), isVector=True)
    field.CopyInformation(sitk.ReadImage(case["fixed"]))
    sitk.WriteImage(field, str(folder / "result.nii"))


if __name__ == "__main__":
    peer = {peer.__name__: peer for peer in (elastix, ants, greedy, simplex)}[sys.argv[1]]
    print("\n", peer(json.loads(sys.argv[2]), Path.cwd()))
