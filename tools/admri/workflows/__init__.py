"""What the bundles' configs name as `_target_`. Building any of these reads no data and writes no file."""

from admri.workflows.atlas import fit_atlas
from admri.workflows.data import ScanReader
from admri.workflows.evaluation import EvaluationCohort, evaluator
from admri.workflows.inference import ScanFolder, predictor
from admri.workflows.launch import check_options
from admri.workflows.mixup import Mixup
from admri.workflows.precision import AutocastInferer
from admri.workflows.rates import WarmupCosine, WarmupStep, parameter_groups
from admri.workflows.scoring import validator
from admri.workflows.trained import TrainedModel
from admri.workflows.training import trainer
from admri.workflows.training_cohort import TrainingCohort

__all__ = [
    "AutocastInferer",
    "EvaluationCohort",
    "Mixup",
    "ScanFolder",
    "ScanReader",
    "TrainedModel",
    "TrainingCohort",
    "WarmupCosine",
    "WarmupStep",
    "check_options",
    "evaluator",
    "fit_atlas",
    "parameter_groups",
    "predictor",
    "trainer",
    "validator",
]
