"""What the worker can be asked. Each job takes its encoded arguments and a progress listener."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mrfreg import presets
from mrfreg.applications import carry, evidence, learning, phantom, qa
from mrfreg.applications.inputs import Inputs
from mrfreg.applications.register import Registration
from mrfreg.applications.views import Views
from mrfreg.errors import InputError
from mrfreg.geometry.grid import Grid, Image
from mrfreg.geometry.preparation import prepare
from mrfreg.geometry.resample import resample
from mrfreg.geometry.scan import Scan
from mrfreg.geometry.transform import Transform
from mrfreg.io import exchange
from mrfreg.io.priors import read_prior, write_prior
from mrfreg.io.report import Verdict
from mrfreg.models.landmarks import PointPairs
from mrfreg.models.prior import Prior
from mrfreg.progress import Listener
from mrfreg.result import Result
from mrfreg.settings import Settings

Arguments = dict[str, Any]
_VIEW_VOXELS = 20_000_000


class Jobs:
    """An argument that has not changed comes back as the same object, which is what lets finished stages be reused."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._registration = folder, Registration()
        self._kept: dict[str, tuple[Any, Any]] = {}

    def warm_up(self, arguments: Arguments, listener: Listener) -> None:
        """Compiles, or loads, the kernels that the presets use."""
        fixed, moving, _ = phantom.demo_pair(8.0)
        quick = {"polish.iterations": 1, "polish.voxel_mm": 6, "grid_spacing_mm": 24, "deformable.steps": 1}
        registration = Registration()
        for name in ("general", "breathing"):
            settings = presets.resolve(name, quick | {"linear.model": "translation", "linear.samples": 1000})
            outcome = registration.run(Inputs(fixed, moving), settings, listener)
        qa.evaluate(*outcome.scans, outcome.transform, qa.Checks())

    def register(self, arguments: Arguments, listener: Listener) -> Arguments:
        inputs, settings = self._inputs(arguments), Settings().changed(arguments["settings"])
        outcome = self._registration.run(inputs, settings, listener)
        return self._outputs(arguments, outcome.transform) | {
            "transform": outcome.transform.plain(),
            "doubts": outcome.doubts,
            "settings": outcome.settings.as_dict(),
            "figures": qa.evaluate(
                *outcome.scans, outcome.transform, self._checks(arguments | {"guidance": inputs.guidance})
            ),
        }

    def outputs(self, arguments: Arguments, listener: Listener) -> Arguments:
        return self._outputs(arguments, self._transform(arguments))

    def evaluate(self, arguments: Arguments, listener: Listener) -> Arguments:
        """Also writes a report if given a `folder`. `doubts` and `settings` are None for a transform from elsewhere."""
        scans, transform, reverse = self._scans(arguments), self._transform(arguments), None
        settings = Settings().changed(arguments["settings"]) if arguments["settings"] else None
        if arguments["reverse"]:
            swapped = self._inputs(arguments).swapped()
            reverse = (
                Registration().run(swapped, settings or Settings().changed(arguments["reverse"]), listener).transform
            )
        doubts = evidence.doubts_of(*scans, transform) if arguments["doubts"] is None else arguments["doubts"]
        images = self._get(arguments, "fixed"), self._get(arguments, "moving")
        verdict = Verdict(**arguments["verdict"]) if arguments["verdict"] else None
        result = Result(images, scans, transform, tuple(doubts), settings, self._checks(arguments, reverse), verdict)
        if arguments["folder"]:
            result.save(arguments["folder"], ["report"])
        return {"doubts": result.doubts, "figures": result.figures}

    def view(self, arguments: Arguments, listener: Listener) -> Image:
        fixed, moving = self._scans(arguments)
        coarser = max(1, (fixed.values.size / _VIEW_VOXELS) ** (1 / fixed.grid.wide.sum()))
        grid = fixed.grid.respaced(coarser * fixed.grid.spacing_mm)
        values = getattr(Views(fixed, moving, self._transform(arguments), grid), arguments["view"])()
        return Image(values.astype(np.uint8 if values.dtype == bool else np.float32), grid)

    def carry(self, arguments: Arguments, listener: Listener) -> Arguments:
        """Carries `images`, `contours` and `points` to the fixed scan, or with `inverse` to the moving one."""
        transform, inverse = self._transform(arguments), arguments["inverse"]
        reference = self._get(arguments, "moving" if inverse else "fixed").grid
        cargo = exchange.decode(arguments["cargo"], self._folder)

        def grid_for(image: Image) -> Grid:
            return carry.output_grid(arguments["grid"], reference, image.grid, transform, inverse)

        points = np.reshape(cargo.get("points", ()), (-1, 3))
        source = self._get(arguments, "fixed" if inverse else "moving").grid
        lattices = [image.grid.lattice(9) for image in (*cargo.get("images", ()), *cargo.get("contours", ()))]
        if not source.contains(np.concatenate([points, *lattices])).any():
            raise InputError(f"This lies outside the {'fixed' if inverse else 'moving'} scan: check the direction.")
        return {
            "images": [
                resample(image, transform, grid_for(image), cargo["labels"], inverse)
                for image in cargo.get("images", ())
            ],
            "contours": [
                carry.carry_contour(image, transform, grid_for(image), inverse) for image in cargo.get("contours", ())
            ],
            "points": transform.to_moving(points) if inverse else transform.to_fixed(points),
        }

    def learn_prior(self, arguments: Arguments, listener: Listener) -> None:
        examples = map(Transform.of, exchange.decode(arguments["examples"], self._folder))
        write_prior(learning.learn(prepare(self._get(arguments, "fixed"), "fixed"), examples), Path(arguments["path"]))

    def _outputs(self, arguments: Arguments, transform: Transform) -> Arguments:
        fixed, moving = self._get(arguments, "fixed"), self._get(arguments, "moving")
        field = Image(transform.displacement(fixed.grid), fixed.grid) if arguments["field"] else None
        grid = arguments["grid"] and carry.output_grid(arguments["grid"], fixed.grid, moving.grid, transform)
        return {"field": field, "warped": resample(moving, transform, grid) if grid else None}

    def _inputs(self, arguments: Arguments) -> Inputs:
        images = {name: self._get(arguments, name) for name in ("fixed", "moving", *Inputs.MAPS)}
        return Inputs(
            **images,
            initial=self._get(arguments, "initial", Transform.of),
            points=self._get(arguments, "points", _pairs),
            prior=self._prior(arguments.get("prior")),
        )

    def _prior(self, name: str | None) -> Prior | None:
        if not name:
            return None
        version = name, Path(name).is_file() and Path(name).stat().st_mtime_ns
        prior: Prior = self._keep("prior", version, lambda: read_prior(name))
        return prior

    def _checks(self, arguments: Arguments, reverse: Transform | None = None) -> qa.Checks:
        structures = exchange.decode(arguments["structures"], self._folder)
        compared = tuple(qa.Structures(fixed, moving, {1: name} if name else {}) for name, fixed, moving in structures)
        return qa.Checks(
            self._get(arguments, "check_points", _pairs),
            compared,
            reverse,
            tuple(arguments["guidance"]),
            self._get(arguments, "layers"),
        )

    def _scans(self, arguments: Arguments) -> tuple[Scan, Scan]:
        def scan(role: str) -> Scan:
            found: Scan = self._keep(f"{role} scan", arguments[role], lambda: prepare(self._get(arguments, role), role))
            return found

        return scan("fixed"), scan("moving")

    def _transform(self, arguments: Arguments) -> Transform:
        transform: Transform = self._get(arguments, "transform", Transform.of)
        return transform

    def _get(self, arguments: Arguments, name: str, convert: Callable[[Any], Any] = lambda value: value) -> Any:
        encoded = arguments.get(name)
        return self._keep(name, encoded, lambda: encoded and convert(exchange.decode(encoded, self._folder)))

    def _keep(self, name: str, encoded: Any, build: Callable[[], Any]) -> Any:
        if name not in self._kept or self._kept[name][0] != encoded:
            self._kept[name] = encoded, build()
        return self._kept[name][1]


def _pairs(lists: list[Any]) -> PointPairs:
    return PointPairs(*(np.reshape(points, (-1, 3)) for points in lists))
