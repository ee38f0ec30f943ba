"""Deformation in proportion to the evidence. `benchmark survey` prints the figures that these constants stand on.

Between scans of one kind, a difference in detail is motion, and is followed closely. Between kinds it may be the
scanners' own: a PET scan's edges are not the MR's, and bending one until they coincide lowers the cost and raises the
error. So the more that two scans do not share, the stiffer the deformation, and the more it must gain to be kept.
"""

from dataclasses import replace

from mrfreg.config.settings import Settings
from mrfreg.registration.deformable.survey import Survey
from mrfreg.runtime.arrays import ramp
from mrfreg.transforms.bspline import BSpline

_RELATED, _OF_ONE_KIND = (0.25, 0.45), (0.45, 0.7)
"""Local correlation: under 0.25 for PET or CT against MR, 0.4 for CBCT against CT, and over 0.7 for one sequence."""
_ONE_CONTRAST = 0.63, 0.78
"""That of the texture: over 0.8 for one sequence. Two MR contrasts reach 0.7 by sharing only skin, bone and air."""
_LINED_UP = 0.42, 0.55
"""The detail's agreement: 0.5 to 0.6 for two contrasts of one head, and 0.3 for CBCT against CT."""
_OF_SIMILARITY = 0.25, 0.38
"""Motion as a share of the similarity. Between two contrasts a trial finds up to 0.25 where nothing has moved."""
_SAME_CONTRAST, _SAME_PATTERNS = (0.15, 0.3), (0.65, 0.8)
"""The same between subjects: 0.3 to 0.7 for two trunks, 0.7 for two brains, and 0.8 for two mice."""
_MUCH_MOTION = 0.03, 0.08
_USUAL_NOISE_RATIO = 0.45
"""That of two MR contrasts, which the settings' own weights suit."""
_UNMOVED_STIFFNESS = 4.0
"""For unlike scans in which the trial found no motion."""
_FINER = 0.75
"""Blur shifts an edge by an amount that depends on the contrast, so unlike scans are compared on smaller voxels."""
_USUAL_CAUTION = 4.0
_LUCK, _LEAST_GAIN = 0.005, 0.002
"""On rigid heads of two kinds, bending gains about the first times the squared noise ratio."""
_AFTER_LARGE_MOTION = 0.15
"""The share of its weight that the second measure then keeps."""
_SLID = 0.78
"""The share of its smoothness that the labelling keeps where an organ has slid."""
_EDGE_WEIGHT = 0.5
_TWO_CONTRASTS = 5.0
"""The stiffness between two subjects in two contrasts."""
_MOST_COARSER = 1.2
"""A grid coarser still would lose the outline of the lungs."""
_FEW_CELLS = 100
"""Luck averages out over many control cells. With this few, it is taken to be twice as much."""

_SMOOTHNESS = 0.3
"""Is added for scans of one kind, since correlation pulls harder than edge directions do."""
# For scans of one kind: multiples of the settings, since lungs, heart and bladder do bend and change their volume.
_GRID, _LABELLING, _BENDING, _INCOMPRESSIBILITY = 0.58, 0.42, 0.125, 0.03
_SLIDING, _NOISE, _FORCE_BLUR = 8.0, 2.0, 0.75


def likeness(survey: Survey) -> float:
    """From 0 to 1: how closely to follow the scans. Those that are merely related earn it if much has moved.

    A middling correlation may be due to motion that the trial has left, or to two contrasts. It is the contrast if the
    detail lines up already and little has moved. Following closely would bend one tissue into another.
    """
    related = ramp(survey.correlation, *_RELATED) * ramp(survey.motion, *_MUCH_MOTION)
    like = max(related, ramp(survey.correlation, *_OF_ONE_KIND))
    moved = ramp(survey.motion / max(survey.similarity, 0.05), *_OF_SIMILARITY)
    if moved >= like or (most := max(moved, ramp(survey.texture_correlation, *_ONE_CONTRAST))) >= like:
        return like
    return like - (like - most) * ramp(survey.matched.detail_agreement, *_LINED_UP)


def stillness(survey: Survey) -> float:
    """From 0 to 1: how little has moved. Where much has, what is still unexplained may be motion too."""
    return 1 - ramp(survey.motion, _MUCH_MOTION[1], 2 * _MUCH_MOTION[1])


def _fewness(survey: Survey) -> float:
    """How many times the usual luck to expect, for want of control cells to average over."""
    return 1 + _FEW_CELLS / max(survey.first.cells, 1)


def widened(settings: Settings, survey: Survey) -> Settings:
    """Each further cycle goes on from the last, with the whole reach.

    The further labels can go, the more false matches they meet, so they are held together more firmly. And what they
    leave undone is larger, so the refinement begins a level coarser. Such a motion, as of a deep breath, also alters
    density, so a second measure that takes intensities to be equal gives way to the directions of edges.
    """
    labelling, polish = settings.deformable, settings.polish
    labelling = replace(
        labelling,
        cycles=max(labelling.cycles, 1 + survey.widenings),
        smoothness=labelling.smoothness * max(survey.widenings, 1),
    )
    if survey.widenings and polish.second_measure in ("ssd", "sad"):
        polish = replace(polish, second_measure="ngf", second_weight=_EDGE_WEIGHT)
    coarser = survey.widenings > 1 and polish.levels == 2
    return replace(settings, deformable=labelling, polish=replace(polish, levels=polish.levels + coarser))


def adapt_to_anatomies(settings: Settings, survey: Survey) -> Settings:
    """For two subjects. A smoothness weight is the reciprocal of the strain's variance, which the trial has measured.

    Inbred mice differ far less than two people do, and would otherwise be bent to fit their noise. Two trunks differ
    more than two brains do, and their finest detail has no counterpart, so their grid is coarser. Correlation is the
    more exact measure where the same patterns recur, as in two brains, and misleads where they do not, as in a pelvis.
    Between two contrasts, intensities have no part, the bending is stiffer, and the blurriest levels are left out.
    """
    ratio = settings.usual_strain / min(max(survey.first.strain, settings.usual_strain / 2), settings.usual_strain)
    related, like = (ramp(survey.correlation, *ends) for ends in (_SAME_CONTRAST, _SAME_PATTERNS))
    given = settings.polish
    polish = replace(
        given,
        levels=given.levels if related else min(given.levels, 2),
        correlation=max(given.correlation, 0.25 * related + 0.75 * like),
        second_weight=given.second_weight * max(related, 0.01),
        force_blur=given.force_blur * _FORCE_BLUR**like,
        sliding=given.sliding / ratio**2,
    )
    stiffness = min(settings.stiffness * ratio**2 * _TWO_CONTRASTS ** (1 - related), 100)
    coarser = min(max(survey.first.strain / settings.usual_strain, 1), _MOST_COARSER)
    return replace(settings, stiffness=stiffness, grid_spacing_mm=settings.grid_spacing_mm * coarser, polish=polish)


def adapt_regularization(settings: Settings, survey: Survey, coarsens: bool = True) -> Settings:
    """Steering points need the grid no coarser, since they would then drag distant tissue along."""
    like, given, strength = likeness(survey), settings.polish, settings.caution / _USUAL_CAUTION
    moved = ramp(survey.motion, 0, _MUCH_MOTION[1] / 2)
    unmoved, finer = _UNMOVED_STIFFNESS ** (1 - moved), _FINER ** (moved * (1 - like) * min(strength, 1))
    stiffer = (max(survey.noise_ratio / _USUAL_NOISE_RATIO, 1) * unmoved) ** ((1 - like) * strength)
    like *= min(strength, 1)

    def towards(multiple: float) -> float:
        return 1 + like * (multiple - 1)

    polish = replace(
        given,
        correlation=max(given.correlation, like) if given.measure == "auto" else given.correlation,
        smoothness=(given.smoothness + like * _SMOOTHNESS) * stiffer,
        # It assumes one relation of intensities throughout, and a large motion, such as a breath, alters density.
        second_weight=given.second_weight * _AFTER_LARGE_MOTION ** (like * (1 - stillness(survey))),
        bending_mm=given.bending_mm * stiffer**0.5 * towards(_BENDING),
        incompressibility=given.incompressibility * _INCOMPRESSIBILITY**like,
        # More steps and not longer ones, which would let the least change to an input grow.
        iterations=min(round(given.iterations * towards(1 + survey.widenings / 3)), max(given.iterations, 100)),
        voxel_mm=given.voxel_mm * finer,
        step_voxels=min(given.step_voxels / finer, max(given.step_voxels, 1.0)),
        noise=given.noise * towards(_NOISE),
        force_blur=given.force_blur * towards(_FORCE_BLUR),
        sliding=max(given.sliding, like * _SLIDING),
    )
    # Motion just beyond the trial's reach is an organ that has slid, and firm labels would drag its neighbours along.
    firmer = stiffer**0.5 * (_LABELLING * (_SLID if survey.widenings == 1 else _fewness(survey) ** 2)) ** like
    labelling = replace(settings.deformable, smoothness=settings.deformable.smoothness * firmer)
    return replace(
        settings,
        grid_spacing_mm=settings.grid_spacing_mm * (stiffer ** (1 / 4) if coarsens else 1) * _GRID**like,
        deformable=labelling,
        polish=polish,
        mesh=replace(settings.mesh, smoothness=settings.mesh.smoothness * stiffer * _LABELLING**like),
    )


def kept_share(spline: BSpline, survey: Survey, caution: float) -> float:
    """How much of a deformation to keep: none unless a measure that it was not fitted to finds it better than rigid."""
    luck = _LUCK * survey.noise_ratio**2 * (1 - likeness(survey)) * caution / _USUAL_CAUTION
    luck *= _fewness(survey)
    return ramp(survey.first.gain(spline), luck, 2 * luck + _LEAST_GAIN)
