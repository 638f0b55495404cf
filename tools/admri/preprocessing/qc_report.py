"""qc.csv and qc.html: every scan's verdict, scores and thumbnail."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from admri.files import atomic_path, write_csv, write_text
from admri.preprocessing import quality
from admri.preprocessing.outputs import THUMBNAIL_FOLDER, Outputs
from admri.preprocessing.prepared import PreparedScan
from admri.preprocessing.thumbnails import outline

_COLUMNS = ("image", "status", "message", *quality.SCORES, "skull_stripped", "output")


def write_qc_report(folder: Path, results: Sequence[tuple[Path, PreparedScan, Outputs]]) -> None:
    """Write the table in the order given, and the page with the worst scans first."""
    rows = [_row(name, scan, outputs) for name, scan, outputs in results]
    write_csv(folder / "qc.csv", _COLUMNS, rows)

    with atomic_path(folder / THUMBNAIL_FOLDER / "outline.png") as partial:
        partial.write_bytes(outline())
    pages = Environment(
        loader=PackageLoader("admri.preprocessing", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = pages.get_template("qc.html.jinja").render(
        rows=sorted(rows, key=lambda row: (row["status"] == "ok", row.get("alignment", -1))),
        failed=sum(row["status"] != "ok" for row in rows),
        preprocessing=results[0][1].job.preprocessing,
        outline=f"{THUMBNAIL_FOLDER}/outline.png",
    )
    write_text(folder / "qc.html", page)


def _row(name: Path, scan: PreparedScan, outputs: Outputs) -> dict[str, Any]:
    registered = scan.affine is not None
    return {
        "image": _printable(name),
        "status": scan.status,
        "message": _printable(scan.message),
        **scan.scores,
        "skull_stripped": scan.skull_stripped if registered else None,
        "output": _printable(outputs.image.relative_to(outputs.folder)) if scan.status == "ok" else None,
        "thumbnail": quote(bytes(outputs.thumbnail.relative_to(outputs.folder))) if registered else None,
    }


def _printable(text: Path | str) -> str:
    """Replace the bytes of a file name that are not UTF-8, which would otherwise lose the whole report."""
    return str(text).encode(errors="replace").decode()
