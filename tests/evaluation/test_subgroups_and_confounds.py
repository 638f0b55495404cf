import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from admri.evaluation.confounds import ConfoundModel, confound_baseline
from admri.evaluation.results import evaluate
from admri.evaluation.subgroups import subgroup_results
from admri.evaluation.wording import cautions, confound_finding

COVARIATES = ["age", "sex", "site"]


def cohort(seed, *, age_gap=0, site_bias=0.0, people=120):
    rng = np.random.default_rng(seed)
    label = np.arange(people) % 2
    return pd.DataFrame(
        {
            "person": np.arange(people).astype(str),
            "label": label,
            "age": rng.normal(70 + age_gap * label, 6),
            "sex": rng.choice(["F", "M"], people),
            "site": np.where(rng.random(people) < 0.5 + site_bias * (label - 0.5), "North", "South"),
            "probability": expit(rng.normal(4 * label - 2)),
        }
    )


def groups_of(scans, column):
    return subgroup_results(scans, covariates=[column], threshold=0.5, classes=["CN", "AD"])[column]


def test_subgroups_match_scikit_learn(reference_metrics):
    scans = cohort(0)
    for group, (name, rows) in zip(groups_of(scans, "site"), scans.groupby("site"), strict=True):
        assert (group["group"], group["people_by_class"]["AD"]) == (name, rows["label"].sum())
        expected = reference_metrics(rows["label"], rows["probability"], 0.5)
        for metric in ("auc", "sensitivity", "specificity"):
            assert group[metric]["value"] == pytest.approx(expected[metric])


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("age", [69.9] * 6 + [70] * 5 + [None] * 5, {"60–69": 6, "70–79": 5, "Unknown": 5}),
        ("age", [65] * 9 + [85] * 6 + [97], {"60–69": 9, "80–89, 90 and over": 7}),
        ("site", list("AAAAAAAAAABBBCCD"), {"A": 10, "Other sites": 6}),
        ("sex", ["F"] * 15 + ["M"], {"F, M": 16}),
    ],
)
def test_everyone_is_in_one_group_of_at_least_five(column, values, expected):
    groups = groups_of(cohort(0, people=16).assign(**{column: values}), column)
    assert {group["group"]: group["people"] for group in groups} == expected


def test_a_subgroup_of_one_class_says_why_it_has_no_auc():
    scans = cohort(0)
    controls, _ = groups_of(scans.assign(site=scans["label"]), "site")
    assert "Only one class" in controls["auc"]["reason"]
    assert controls["specificity"]["value"] > 0.9


@pytest.mark.parametrize("is_trained", [True, False])
@pytest.mark.parametrize("confound", ["age", "site"])
def test_a_model_that_learned_only_a_confound_shows_up(make_study, confound, is_trained):
    design = {"age_gap": 10} if confound == "age" else {"site_bias": 0.8}
    trained = ConfoundModel.fit(cohort(0, **design), covariates=COVARIATES) if is_trained else None
    scans = cohort(1, **design)
    scans["probability"] = expit(
        scans["age"] / 5 - 15 if confound == "age" else (scans["site"] == "North") - 0.5
    )
    metrics = evaluate(scans, make_study(confounds=trained))
    baseline = metrics["confound_baseline"]
    assert baseline["fitted_on"] == ("training split" if is_trained else "cross-validation")
    assert baseline["auc"]["value"] == pytest.approx(metrics["auc"]["value"], abs=0.06)
    assert any("only a confound" in caution for caution in cautions(metrics))


def test_a_model_that_sees_more_beats_the_baseline(make_study):
    metrics = evaluate(cohort(1, age_gap=5), make_study())
    assert "The model beat age, sex and site alone" in confound_finding(metrics["confound_baseline"])
    assert cautions(metrics) == []


def test_the_trained_baseline_is_not_fitted_again_and_takes_gaps():
    trained = ConfoundModel.fit(cohort(0, age_gap=10), covariates=COVARIATES)
    scans = cohort(1, age_gap=-10).assign(site="elsewhere", sex=None)
    baseline = confound_baseline(scans, trained, covariates=COVARIATES)
    assert baseline["auc"]["value"] == pytest.approx(roc_auc_score(scans["label"], scans["age"]))
    assert baseline["variables"] == ["age"]


def test_cross_validation_does_not_learn_people_by_their_repeat_scans():
    people = cohort(0, people=200).assign(site=np.arange(200) // 5 % 40).sample(frac=1, random_state=0)
    people["label"] = np.random.default_rng(1).permutation(people["label"])
    scans = people.loc[people.index.repeat(4)].reset_index(drop=True)
    assert confound_baseline(scans, None, covariates=COVARIATES)["auc"]["low"] < 0.5


def test_the_stored_baseline_names_no_small_site():
    scans = cohort(0)
    scans.loc[:3, "site"] = "A home"
    stored = json.dumps(asdict(ConfoundModel.fit(scans, covariates=COVARIATES)))
    assert "North" in stored
    assert "home" not in stored


def test_sex_is_no_confound_of_a_model_of_sex(make_study):
    scans = cohort(0)
    metrics = evaluate(scans.assign(sex=np.where(scans["label"], "M", "F")), make_study(classes=("F", "M")))
    assert metrics["confound_baseline"]["variables"] == list(metrics["subgroups"]) == ["age", "site"]


def test_without_covariates_the_baseline_is_undefined(simulate_scores, make_study):
    metrics = evaluate(simulate_scores(), make_study())
    assert "unknown" in metrics["confound_baseline"]["reason"]
    assert metrics["subgroups"] == {}
