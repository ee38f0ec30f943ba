"""The blocking interface, the self-test, the installer and the packaging."""

import ast
import gc
import re
import sys
import tomllib
import types
import zipfile

import numpy as np
import pytest
import qt
import slicer
from PIL import Image as Picture

import commands
import heads
import host
import mrfreg
import scenes
from mrfreg.image.grid import Image
from MRFRegistrationLib import dependencies

FOLDER = host.MODULE_FOLDER


def test_the_logic_gives_the_same_answer_as_python(logic):
    images = heads.scan(heads.STILL, "ct"), heads.scan(heads.WARPED, "t1")
    result = logic.register(*(scenes.add_volume(image, "scan") for image in images), settings=heads.QUICK)
    direct = mrfreg.register(*map(heads.itk, images), settings=heads.QUICK)
    points = heads.STILL.landmarks()[0]
    assert scenes.to_moving(result.transform)(points) == pytest.approx(direct.to_moving(points), abs=0.02)
    assert result.doubts == []
    assert result.figures["jacobian"]["folded_voxels"] == 0


def test_single_slices_register_in_their_plane(logic):
    grid = heads.STILL.grid((1.5, 1.5, 1.5))
    grid = grid.window((75, 0, 0), (1, *grid.shape[1:]))
    fixed, moving = heads.STILL.scan("t1", grid), heads.STILL.scan("t2", grid)
    moving = Image(moving.values, grid.window((0, 4, -6), grid.shape))
    result = logic.register(scenes.add_volume(fixed, "fixed"), scenes.add_volume(moving, "moving"))
    points = grid.points()[0, 40:100:10, 30:80:10].reshape(-1, 3)
    assert scenes.to_moving(result.transform)(points) == pytest.approx(points + (-9, 6, 0), abs=0.7)


def test_the_logic_raises_on_bad_input(logic):
    volume = scenes.add_volume(heads.scan(heads.STILL, "ct"), "scan")
    with pytest.raises(mrfreg.InputError, match="no voxels"):
        logic.register(volume, scenes.add("ScalarVolume"))
    with pytest.raises(mrfreg.InputError, match="blank"):
        logic.register(volume, scenes.add_volume(Image(np.zeros((9, 9, 9)), heads.STILL.grid((25.0,) * 3)), "flat"))


adapter_only = pytest.mark.skipif(host.IS_DESKTOP, reason="it alters the application")


@adapter_only
def test_the_self_test_passes_and_leaves_nothing(user, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(slicer.util, "getModuleWidget", lambda name: user.widget)
    case, said = scenes.module.MRFRegistrationTest(), []
    case.delayDisplay = said.append
    case.runTest()
    gc.collect()
    assert [line.split()[0] for line in said] == ["Passed"] * 4
    assert list(tmp_path.glob("MRFRegistration-*")) == []
    assert slicer.util.getNodesByClass("vtkMRMLVolumeNode") == []


def test_the_self_test_leaves_a_scene_with_data_open(app):
    unsaved = scenes.add_points(np.zeros((1, 3)))
    case, said = scenes.module.MRFRegistrationTest(), []
    case.delayDisplay = said.append
    case.runTest()
    assert [line.split()[0] for line in said] == ["Passed", *["Skipped"] * 3]
    assert app.scene.IsNodePresent(unsaved)


@adapter_only
def test_an_old_slicer_loads_the_module_and_is_told_which_version_it_needs(app):
    source = ast.parse((FOLDER / "MRFRegistration.py").read_text(), feature_version=(3, 9))
    imported = [getattr(line, "module", None) or line.names[0].name for line in source.body if hasattr(line, "names")]
    assert not [name for name in imported if name.lower().startswith("mrfreg")]
    slicer.app.minorVersion = 8
    window = qt.QWidget()
    window.setLayout(qt.QVBoxLayout())
    widget = scenes.module.MRFRegistrationWidget(window)
    for step in (widget.setup, widget.enter, widget.exit, widget.cleanup):
        step()
    assert window.children()[-1].text == "MRF Registration needs 3D Slicer 5.10 or later, and this is 5.8."
    with pytest.raises(RuntimeError, match=r"5\.10 or later"):
        scenes.module.MRFRegistrationLogic()


@adapter_only
def test_the_module_describes_itself():
    parent = types.SimpleNamespace()
    scenes.module.MRFRegistration(parent)
    assert parent.categories == ["Registration"]
    assert "not a medical device" in parent.helpText


@adapter_only
def test_the_module_loads_without_the_engines_packages():
    code = "import sys; sys.modules.update(numba=None, maxflow=None, SimpleITK=None, click=None); "
    code += "sys.path[:0] = sys.argv[1:]; "
    code += "from adapter import application; application.install(); "
    code += "import MRFRegistrationLib.panel, MRFRegistrationLib.selftest"
    done = commands.python(code, FOLDER, FOLDER.parent / "Testing")
    assert done.returncode == 0, done.stderr


def test_cmake_lists_every_file_and_the_catalogue_icon_is_right():
    listed = set(re.findall(r"^  ([\w/-]+\.\w+)$", (FOLDER / "CMakeLists.txt").read_text(), re.MULTILINE))
    files = {
        path.relative_to(FOLDER).as_posix()
        for path in FOLDER.rglob("*")
        if path.suffix in (".py", ".json", ".ui", ".png")
    }
    assert listed == files
    assert [path.name for path in FOLDER.glob("*.py")] == ["MRFRegistration.py"]
    assert Picture.open(FOLDER.parent / "MRFRegistration.png").size == (128, 128)


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A Slicer without the packages, and a folder of empty wheels with their names."""
    monkeypatch.setattr(dependencies, "home", lambda: tmp_path / "home")
    monkeypatch.setattr(dependencies, "sys", types.SimpleNamespace(path=[], version_info=sys.version_info))
    folder = tmp_path / "wheels"
    folder.mkdir()
    versions = {"numba": "0.62.1", "pymaxflow": "1.3.2", "contourpy": "1.3", "h5py": "3.11", "pynrrd": "1.1"}
    for name, version in (versions | {"numpy": np.__version__}).items():
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            info = f"{name}-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    return folder


@adapter_only
@pytest.mark.panel
def test_the_panel_installs_from_wheels_only_with_consent_and_then_runs(wheels, user):
    user.open_pair()
    host.replies.extend([False, True])
    user.do("apply")
    assert "GPL" in host.questions[0]
    assert not dependencies.folder().exists()
    user.press("install_from_folder", wheels)
    host.run_until(lambda: user.node("transform"))
    assert (dependencies.folder() / "numba-0.62.1.dist-info").is_dir()
    assert not user.ui.install_from_folder.visible


def test_a_failed_installation_leaves_nothing(wheels, logic):
    next(wheels.glob("numba*")).unlink()
    with pytest.raises(mrfreg.InputError, match=r"could not be installed.*numba"):
        logic.installDependencies(str(wheels))
    assert list(dependencies.home().glob("p*")) == []


def test_numpy_is_kept_except_where_numba_has_no_wheel_for_it():
    assert dependencies.requirements("win32", "AMD64", "2.4.6")[-1] == "numpy==2.4.6"
    assert dependencies.requirements("darwin", "x86_64", "2.0.2")[-1] == "numpy==2.0.2"
    assert dependencies.requirements("darwin", "x86_64", "2.4.6")[-1] == "numpy<2.4"


def test_an_untested_numba_is_not_used_but_replaced(wheels, logic):
    future = dependencies.folder() / "numba-0.99.0.dist-info"
    logic.installDependencies(str(wheels))
    (dependencies.folder() / "numba-0.62.1.dist-info").rename(future)
    (future / "METADATA").write_text("Name: numba\nVersion: 0.99.0\n")
    assert not dependencies.are_present()
    logic.installDependencies(str(wheels))
    assert dependencies.are_present()
    assert not future.exists()
    declared = tomllib.loads((FOLDER.parent / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(dependencies.TESTED) <= set(declared)
