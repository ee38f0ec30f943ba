from pathlib import Path

import click

import mrfreg
from mrfreg.cli.terminal import FILE, conclude, progress_bar
from mrfreg.io import destination, outputs

_EXTRAS = ("ct.nii.gz", "mr.nii.gz", "ct_points.csv", "mr_points.csv", "before_after.png")


@click.command()
@click.option("-o", "--output", type=FILE, metavar="DIR", default="mrfreg-demo", show_default=True)
def demo(output: Path) -> int:
    """Register a synthetic head's MR to its CT, and measure the error against the known warp."""
    from mrfreg.io import images, itk_objects, points
    from mrfreg.phantom import demo_pair
    from mrfreg.registration.compiling import compiling_ahead

    destination.check_results(output, _EXTRAS, [])
    outputs.plan(output, outputs.DEFAULT, [], is_dicom=(False, False))
    click.echo("Making a head phantom as CT and as MR. The first run also compiles the engine, for about 15 s.")
    *pair, head = demo_pair()
    scans, landmarks = [itk_objects.to_itk_image(image.values, image.grid) for image in pair], head.landmarks()
    with progress_bar() as listener, compiling_ahead():
        registered = mrfreg.register(*scans, progress=listener)
    result = mrfreg.evaluate(scans[0], scans[1], registered, fixed_points=landmarks[0], moving_points=landmarks[1])
    written = result.save(output)
    with destination.staged_results(output) as scratch:
        for name, scan, positions in zip(("ct", "mr"), scans, landmarks, strict=True):
            images.write_image(scan, scratch / f"{name}.nii.gz")
            points.write_points(points.Points(positions, ("",) * len(positions)), scratch / f"{name}_points.csv")
        result.pictures().before_and_after().save(scratch / "before_after.png")
    before, after = (result.figures[key]["mean"] for key in ("landmarks_before_mm", "landmarks_mm"))
    click.echo(f"Mean error at {len(landmarks[0])} points in the brain: {before:.1f} mm before, {after:.2f} mm after.")
    click.echo(f"Open {output / 'report.html'} to see the result.")
    return conclude([*written, *(output / name for name in _EXTRAS)], result.doubts)
