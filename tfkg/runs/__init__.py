"""The pipeline: configuration, stages, resuming, search and updates. Imports no TensorFlow."""

from tfkg.artifacts.run_directory import RunFolder
from tfkg.config import Recipe
from tfkg.runs.auto_config import choose_recipe
from tfkg.runs.evaluation import compare_runs, evaluate_run
from tfkg.runs.growth import grow
from tfkg.runs.pipeline import train
from tfkg.runs.run_versions import prune_versions, roll_back
from tfkg.runs.tuning import search

__all__ = [
    "Recipe",
    "RunFolder",
    "choose_recipe",
    "compare_runs",
    "evaluate_run",
    "grow",
    "prune_versions",
    "roll_back",
    "search",
    "train",
]
