import csv
import os
import threading
import time

import numpy as np
import pytest
import SimpleITK as sitk
from distributed import Client, LocalCluster

import exports
import heads
import mrfreg
import planes
import stacks
from commands import KILL
from commands import mrfreg as command


@pytest.fixture
def folder(tmp_path):
    for number in range(3):
        head = planes.Mapped(planes.beat(number))
        heads.save(head.scan("t1", planes.GRID, number), tmp_path / f"Doe, {number}.nrrd")
        heads.save(head.tissues(planes.GRID), tmp_path / f"labels{number}.nrrd")
    return tmp_path


def summary(folder):
    with (folder / "summary.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_a_failure_stops_nothing_and_a_rerun_redoes_only_what_changed(folder):
    (folder / "pairs.csv").write_text(
        "name,fixed,moving,preset,fixed_labels,moving_labels\n"
        '=1+1,"Doe, 0.nrrd","Doe, 1.nrrd",heart,labels0.nrrd,labels1.nrrd\n'
        '../up,"Doe, 0.nrrd","Doe, 3.nrrd"\n,"Doe, 0.nrrd","Doe, 2.nrrd",fusion\nslip,a,b,hart\n'
    )
    done, out = command("batch", folder / "pairs.csv", "-o", folder / "out"), folder / "out"
    rows = summary(out)
    assert done.returncode == 2
    assert [row["status"] for row in rows] == ["sound", "failed", "sound", "failed"]
    assert (rows[0]["name"], rows[1]["message"]) == ("'=1+1", "The moving image does not exist.")
    assert "the nearest is 'heart'" in rows[3]["message"]
    assert float(rows[0]["dice"]) > 0.85
    assert "Doe" not in done.stderr + (out / "summary.csv").read_text()

    times = {path.parent.name: path.stat().st_mtime_ns for path in out.glob("*/transform.h5")}
    (folder / "Doe, 2.nrrd").rename(folder / "Doe, 3.nrrd")
    heads.save(planes.plane(), folder / "Doe, 2.nrrd")
    entries = mrfreg.batch(folder / "pairs.csv", out, processes=1)
    assert [entry.status for entry in entries] == ["sound", "sound", "sound", "failed"]
    redone = {
        path.parent.name
        for path in out.glob("*/transform.h5")
        if path.stat().st_mtime_ns != times.get(path.parent.name)
    }
    assert redone == {"_up", "003"}
    assert summary(out)[0] == rows[0]


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.skipif("WINELOADER" in os.environ, reason="Dask waits for Windows's coarse clock to repeat a reading")
def test_a_cluster_that_loses_a_worker_gives_the_local_results(cluster, folder):
    address, killed = cluster.scheduler.address, []
    processes = cluster.run(os.getpid)

    def kill_a_busy_worker():
        while not (busy := [worker for worker, tasks in cluster.processing().items() if tasks]):
            time.sleep(0.01)
        os.kill(processes[busy[0]], KILL)
        killed.append(busy[0])

    threading.Thread(target=kill_a_busy_worker, daemon=True).start()
    images, _ = stacks.copies(heads.itk(planes.plane())[:, :, 0], 4)
    there, here = (mrfreg.congeal(images, **where) for where in ({"scheduler": address}, {"processes": 1}))
    assert killed[0] not in cluster.nthreads()
    assert [one.GetParameters() for one in there.transforms] == [one.GetParameters() for one in here.transforms]

    (folder / "pairs.csv").write_text('fixed,moving\n"Doe, 0.nrrd","Doe, 1.nrrd"\n"Doe, 0.nrrd","Doe, 2.nrrd"\n')
    lists = sorted(folder.glob("Doe*")), sorted(folder.glob("labels*"))
    for name, where in (("there", {"scheduler": address}), ("here", {"processes": 1})):
        mrfreg.batch(folder / "pairs.csv", folder / name, write=["transform"], **where)
        mrfreg.build_atlas(*lists, folder / name / "atlas", **where)
    assert summary(folder / "there") == summary(folder / "here")
    means = [sitk.GetArrayFromImage(sitk.ReadImage(folder / name / "atlas/mean.nrrd")) for name in ("there", "here")]
    assert np.array_equal(*means)


def test_a_corrected_folder_is_redone_however_deep_its_files_lie(tmp_path):
    on = exports.grid((30, 40, 36), (6.0, 6.0, 6.0))
    for name, head in (("a", heads.STILL), ("b", heads.MOVED)):
        exports.series(tmp_path / name / "series1", head.scan("ct", on).values.astype("<i2"), on)
    shifts = []
    for moving in "ab":
        (tmp_path / "pairs.csv").write_text(f"fixed,moving,moving_series\na,{moving},1\n")
        (entry,) = mrfreg.batch(tmp_path / "pairs.csv", tmp_path / "out", "fusion", write=["transform"], processes=1)
        shifts.append(entry.shift_mm)
    assert shifts == pytest.approx([0, np.linalg.norm(heads.MOVED.pose[:3, 3])], abs=2)
