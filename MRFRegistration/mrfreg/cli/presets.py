import click

from mrfreg.config import schema
from mrfreg.config.presets import NAMES, as_text, description, load


@click.command()
@click.argument("name", required=False)
@click.option("--settings", "explain", is_flag=True, help="Explain every setting, as a Markdown table.")
def presets(name: str | None, explain: bool) -> None:
    """List the presets, or print the one called NAME as a file to edit."""
    if explain:
        click.echo(f"| Key | In `{name or 'general'}` | Allowed | Meaning |\n|---|---|---|---|")
        for key, spec, value in schema.walk(load(name or "general")):
            click.echo(f"| `{key}` | {value} | {spec.allowed} | {spec.help} |")
    elif name:
        click.echo(as_text(load(name), description(name) if name in NAMES else ""), nl=False)
    else:
        for preset in NAMES:
            click.echo(f"{preset:10} {description(preset)}")
