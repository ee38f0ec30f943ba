from pathlib import Path
from typing import Any

import click

import mrfreg
from mrfreg.cli import options
from mrfreg.cli.terminal import DOUBTFUL, FILE, conclude
from mrfreg.errors import InputError
from mrfreg.evaluation.report_rows import report_rows
from mrfreg.evaluation.verdict import TOLERANCES


@click.command()
@click.argument("fixed", type=FILE)
@click.argument("moving", type=FILE)
@click.argument("transform", type=FILE)
@click.option("-o", "--output", type=FILE, metavar="DIR", help="Also write report.json and report.html here.")
@options.series("fixed", "moving")
@click.option("--fixed-points", type=FILE, help="Points that did not steer the registration.")
@click.option("--moving-points", type=FILE, help="Their partners, in the same order.")
@click.option("--fixed-labels", type=FILE, help="A label map, segmentation or structure set of the fixed scan.")
@click.option("--moving-labels", type=FILE, help="The same structures, by name or value, in the moving scan.")
@click.option("--layers", type=FILE, help="The label map of a layered mesh: folds count only within its regions.")
@click.option("--reverse", type=FILE, help="The transform from registering the scans the other way round.")
@click.option(
    "--tolerance", "tolerances", multiple=True, metavar="KEY=VALUE", callback=options.pairs_of,
    help=f"In place of a usual one: {', '.join(TOLERANCES)}.",
)  # fmt: skip
@click.option("--accept/--reject", "accepted", default=None, help="Record your verdict in the report.")
@click.option("--comment", default="", help="Goes with the verdict.")
@click.option("--signer", default="", help="Who gives the verdict. The report is then dated.")
@click.option("--intended-use", default="", help="What the verdict is for.")
@click.option("--level", type=int, help="The accuracy level of AAPM TG-132, from 0 (aligned) to 4 (not acceptable).")
@options.identify
def evaluate(output: Path | None, accepted: bool | None, comment: str, **given: Any) -> int:
    """Say how well TRANSFORM aligns MOVING to FIXED."""
    signed = {key: given.pop(key) for key in ("signer", "intended_use", "level")}
    if accepted is None and any(value not in ("", None) for value in (comment, *signed.values())):
        raise InputError("A comment or a signature goes with a verdict: add --accept or --reject.")
    if accepted is not None and output is None:
        raise InputError("A verdict is recorded in the report: add -o DIR.")
    result = mrfreg.evaluate(**given)
    doubts = [*result.doubts, *(result.verdict.doubts if result.verdict and accepted is None else ())]
    result = result if accepted is None else result.judged(accepted, comment, **signed)
    for row in (rows := list(report_rows(result.figures))):
        judged = "" if row.within is None else f"  [{'within' if row.within else 'OUTSIDE'} tolerance: {row.tolerance}]"
        click.echo(f"{row.what}: {row.value}{judged}")
    status = conclude(result.save(output, ["report"]) if output else [], doubts)
    return DOUBTFUL if any(row.within is False for row in rows) else status
