"""Hospital exports: time against pydicom, memory, and growth with their size."""

import shutil
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pydicom
import SimpleITK as sitk

import exports
import heads
from benchmark.common import run_command


@click.command()
@click.option("--files", "counts", type=int, multiple=True, default=(5_000, 50_000), show_default=True)
def listing(counts):
    """The whole `mrfreg series` command, against pydicom reading the same headers in a running process."""
    on = exports.grid((250, 16, 16))
    with tempfile.TemporaryDirectory() as scratch:
        for count in sorted(counts):
            for number in range(len(list(Path(scratch).iterdir())), count // on.shape[0]):
                exports.series(Path(scratch, str(number)), exports.texture(on.shape), on, number=number)
            began = time.perf_counter()
            for path in Path(scratch).glob("*/*"):
                pydicom.dcmread(path, stop_before_pixels=True)
            theirs = time.perf_counter() - began
            _, ours, _ = run_command("series", scratch)
            print(f"{count} files: {ours:.1f} s, {ours / theirs:.2f} times pydicom's {theirs:.1f} s")


@click.command()
@click.option("--count", "counts", type=int, multiple=True, default=(50, 500), show_default=True)
def structures(counts):
    """A structure set, with a body outline and overlapping organs, through a turn onto a 512 x 512 x 200 CT."""
    on, random = exports.grid((200, 512, 512), (2.0, 1.0, 1.0)), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        exports.series(folder / "ct", np.zeros(on.shape, "<i2"), on)
        sitk.WriteTransform(exports.motion((4, -3, 6), (5, 2, -7)), folder / "transform.tfm")
        for count in counts:
            drawn = {
                f"Organ {n}": exports.ball(on, random.uniform(-110, 110, 3), random.uniform(5, 60))
                for n in range(count)
            }
            exports.structure_set(folder / "RS", drawn | {"Organ 0": exports.ball(on, np.zeros(3), 185)})
            for name in ("rs.dcm", "rs.seg.dcm", "rs.seg.nrrd"):
                words = folder / "transform.tfm", folder / "RS", "--reference", folder / "ct", "-o", folder / name
                status, seconds, peak = run_command("apply", *words)
                print(f"{count} structures to {name}: {seconds:.1f} s, {peak:.2f} GB, exit status {status}")


@click.command()
@click.option("--rows", "counts", type=int, multiple=True, default=(1_000, 10_000), show_default=True)
def resume(counts):
    """Running a finished batch again."""
    scan = heads.STILL.scan("ct", exports.grid((1, 60, 60), (4.0, 4.0, 4.0)))
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            folder, table = Path(scratch), Path(scratch, "pairs.csv")
            words = "batch", table, "-o", folder / "out", "--preset", "fusion", "--write", "transform"
            heads.save(scan, folder / "0.nrrd")
            table.write_text("name,fixed,moving\n0,0.nrrd,0.nrrd\n")
            run_command(*words)
            for row in range(1, count):
                shutil.copyfile(folder / "0.nrrd", folder / f"{row}.nrrd")
                shutil.copytree(folder / "out/0", folder / f"out/{row}")
            table.write_text("name,fixed,moving\n" + "".join(f"{n},{n}.nrrd,{n}.nrrd\n" for n in range(count)))
            print(f"{count} rows: {run_command(*words)[1]:.1f} s")
