"""A scene that the released version 1 saved still opens whole."""

import json

import numpy as np
import pytest
import slicer

import scenes
from commands import ROOT

FOLDER = ROOT / "Testing/stored/version-1"
pytestmark = pytest.mark.panel


def test_selections_settings_runs_verdict_and_template_come_back(user):
    expected = json.loads((FOLDER / "expected.json").read_text())
    points = np.array(expected["fixed_points"])
    slicer.util.loadScene(str(FOLDER / "scene.mrb"))
    assert [user.node(role).GetName() for role in ("fixed", "moving")] == ["Scan 0", "Scan 1"]
    assert scenes.to_moving(user.node("transform"))(points) == pytest.approx(np.array(expected["scene"]), abs=1e-3)
    assert (user.ui.verdict.text, user.ui.comment.text, user.ui.opacity.value) == ("Accepted.", "Fine", 30)
    assert "Folded voxels" in user.ui.figures.text
    assert (user.panel.state.settings.stiffness, user.ui.run_a.count) == (3, 2)
    user.do("restore")
    assert user.panel.state.settings.stiffness == 1.5

    user.choose("group_task", "Add")
    user.ui.group_volumes.check(user.node("moving"))
    user.do("run_group")
    assert user.ui.status.text.startswith("Made a transform")
    assert not user.ui.group_doubts.visible
