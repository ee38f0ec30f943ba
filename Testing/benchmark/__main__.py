"""Measures accuracy, time and memory. docs/benchmark.md describes each command and the format of a folder of cases."""

import sys
from pathlib import Path

from mrfreg.runtime import process

process.dedicate()
sys.path[0] = str(Path(__file__).parent.parent)

import click

from benchmark import accuracy, evidence, files, groups, labelling, meshes, plane_figures, rivals, robustness, speed

commands = [
    accuracy.cases,
    rivals.peers,
    rivals.discrete,
    rivals.linear,
    plane_figures.pointwise,
    plane_figures.curvature,
    plane_figures.prior,
    labelling.solvers,
    labelling.adaptive,
    evidence.survey,
    evidence.uncertainty,
    groups.digits,
    groups.slices,
    groups.atlas,
    groups.stitch,
    groups.sequence,
    meshes.flow,
    meshes.sliding,
    meshes.radiographs,
    robustness.poses,
    robustness.both_ways,
    robustness.moved,
    speed.first_run,
    speed.threads,
    speed.kernels,
    speed.tweak,
    speed.scale,
    files.listing,
    files.structures,
    files.resume,
]
click.Group(commands=commands, help=__doc__)(prog_name="benchmark")
