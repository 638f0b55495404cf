"""The rows of predictions.csv."""

from collections.abc import Sequence
from typing import Any

from admri.preprocessing import PreparedScan
from admri.workflows.bundle_writer import SYNTHETIC_NOTICE
from admri.workflows.trained import TrainedModel

COLUMNS = ("image", "status", "probability", "prediction", "message")


def prediction_rows(
    images: Sequence[str], scans: Sequence[PreparedScan], probabilities: Sequence[float], model: TrainedModel
) -> list[dict[str, Any]]:
    """Return a row for each scan. `probabilities` are those of the usable scans, in order."""
    rows: list[dict[str, Any]] = [
        {"image": image, "status": scan.status, "message": scan.message}
        for image, scan in zip(images, scans, strict=True)
    ]
    for row, probability in zip([row for row in rows if row["status"] == "ok"], probabilities, strict=True):
        row["probability"] = probability
        row["prediction"] = model.classes[probability >= model.threshold]
        if model.bundle.record.synthetic:
            row["message"] = f"{SYNTHETIC_NOTICE} {row['message']}".strip()
    return rows
