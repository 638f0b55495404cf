"""Write an evaluation's metrics.json, report.html and cases.html."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from admri.evaluation import demographics, plots, wording
from admri.evaluation.cases import confident_cases
from admri.evaluation.metrics import METRIC_TITLES, Sweep, checked
from admri.evaluation.results import evaluate
from admri.evaluation.study import Study
from admri.evaluation.subgroups import SUBGROUP_METRICS
from admri.evaluation.wording import summary
from admri.files import write_json, write_text

__all__ = ["summary", "write_evaluation"]


def write_evaluation(output_dir: str | Path, scores: pd.DataFrame, study: Study) -> dict[str, Any]:
    """Write metrics.json and report.html, which hold aggregates only, and return the metrics.

    Args:
        output_dir: The folder to write to, which is made if it is missing.
        scores: One row for each scored scan: `person`, `label` (0 or 1) and `probability`, and `age`, `sex`
            and `site` where they are known. With `image` and `scan` (a `PreparedScan`), the private
            cases.html is written too.
        study: The model and the circumstances.

    Raises:
        ScoreError: If there is no scan, a probability is not finite, or a label or person is missing.
            Nothing is written then.
    """
    metrics = evaluate(scores, study)
    page = _render_report(metrics, scores, study)
    write_json(Path(output_dir, "metrics.json"), metrics)
    write_text(Path(output_dir, "report.html"), page)
    if "scan" in scores:
        cases = _templates().get_template("cases.html")
        kinds = confident_cases(scores, study)
        write_text(Path(output_dir, "cases.html"), cases.render(study=study, metrics=metrics, kinds=kinds))
    return metrics


def _render_report(metrics: dict[str, Any], scores: pd.DataFrame, study: Study) -> str:
    labels, probabilities = checked(scores["label"], scores["probability"])
    figures: dict[str, str] = {}
    if metrics["auc"]["value"] is not None:
        figures |= plots.discrimination_curves(Sweep.over(labels, probabilities), threshold=study.threshold)
        if points := metrics["calibration"]["reliability"]:
            figures["reliability"] = plots.reliability_plot(points)
    if study.history:
        figures |= plots.learning_curves(study.history, best_epoch=study.best_epoch)
    page = _templates().get_template("report.html")
    return page.render(
        study=study,
        metrics=metrics,
        figures=figures,
        demographics=demographics.describe(scores),
        has_cases="scan" in scores,
    )


def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("admri.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        wording=wording,
        titles=METRIC_TITLES,
        subgroup_metrics=SUBGROUP_METRICS,
        colours=plots.COLOURS,
        smallest_group=demographics.SMALLEST_GROUP,
    )
    environment.filters.update(score=wording.format_score, number="{:,}".format, setting=_format_setting)
    return environment


def _format_setting(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
