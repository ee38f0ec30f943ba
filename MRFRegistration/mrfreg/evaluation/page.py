"""What the reports' pages share. Each is one file that needs no other, and prints on A4 or Letter."""

import base64
import io
from collections.abc import Iterable
from html import escape

from PIL import Image as Picture

from mrfreg import __version__
from mrfreg.evaluation.report_rows import ReportRow

_STYLE = """
@page { margin: 11mm }
body { font: 14px/1.35 system-ui, sans-serif; max-width: 58rem; margin: 1.5rem auto; padding: 0 1rem; color: #1c1c1c;
  overflow-wrap: anywhere; print-color-adjust: exact; -webkit-print-color-adjust: exact }
h1 { font-size: 1.5em; margin: 0 0 .3em } h2 { font-size: 1.1em; margin: .7em 0 .2em; break-after: avoid }
p { margin: .3em 0 } small, figcaption { color: #444; font-size: .9em } summary { cursor: pointer; margin: .5em 0 }
table { border-collapse: collapse; width: 100% } tr, figure, .signature { break-inside: avoid }
td, th { text-align: left; padding: .12em .5em .12em 0; border-bottom: 1px solid #ddd; vertical-align: top;
  overflow-wrap: break-word }
figure { margin: 0 0 .4em } img { max-width: 100%; display: block }
.places { display: grid; grid-template-columns: repeat(3, 1fr); gap: 0 .6em } .places img { width: 100% }
.signature { display: grid; grid-template-columns: 3fr 4fr 3fr 2fr 3fr; gap: 0 1em }
.figures { columns: 2; column-gap: 1.5em } .figures p { margin: 0; border-bottom: 1px solid #ddd; break-inside: avoid }
.signature p { border-bottom: 1px solid #888; min-height: 2.6em; margin: 0 } .signature small { display: block }
.sound, .doubt, .notice { padding: .35em .8em; border-left: .4em solid; white-space: pre-wrap }
.sound { background: #e9f5ea; border-color: #2d7a36 } .doubt { background: #fdecea; border-color: #b3261e }
.notice { background: #fff6dd; border-color: #b88300 } .outside { color: #b3261e; font-weight: 600 }
@media print {
  body { font-size: 7.5pt; line-height: 1.25; margin: 0; padding: 0; max-width: none }
  details:not([open]) { display: none } .slices img { max-height: 44mm } .places img { max-width: 52mm }
}
"""


def page(title: str, parts: Iterable[str]) -> str:
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
            f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
            *parts,
            f"<p><small>MRFRegistration {__version__} is research software, not a medical device. Levels and usual",
            "tolerances follow secondary accounts of AAPM TG-132, and are not a claim of conformance.</small></html>",
        ]
    )


def banner(style: str, lead: str, text: str = "") -> str:
    return f'<p class="{style}"><b>{escape(lead)}</b> {escape(text)}</p>'


def figure(picture: Picture.Image, caption: str, style: str = "slices") -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=88, subsampling=0)
    source = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
    return f'<figure class="{style}"><img alt="" src="{source}"><figcaption>{escape(caption)}</figcaption></figure>'


def marked(row: ReportRow) -> str:
    """A figure that is out of tolerance says so in words too, for a page that is printed in grey."""
    return f'<span class="outside">{escape(row.value)}: outside</span>' if row.within is False else escape(row.value)


def table(headings: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th>{escape(heading)}" for heading in headings)
    return f"<table><thead><tr>{head}</thead>{''.join(f'<tr>{row}' for row in rows)}</table>"


def folded(title: str, content: str) -> str:
    return f"<details><summary>{title}</summary>{content}</details>"
