"""Writes a run's model as the next version of a SavedModel, and prints its path.

python -m tfkg.export --run_dir=DIR [--export_dir=DIR]
"""

from absl import flags

from tfkg.artifacts.predictor import open_predictor
from tfkg.artifacts.run_directory import RunFolder
from tfkg.cli import command, run_flags
from tfkg.export.versions import create_version

EXPORT_DIR = flags.DEFINE_string(
    "export_dir",
    None,
    "The directory of numbered versions. RUN_DIR/export by default.",
)
flags.adopt_module_key_flags(run_flags)


def main() -> None:
    run_dir = run_flags.get_run_dir()
    default_export_dir = RunFolder.open_trained(run_dir).export_dir
    # Opening the run after taking a number keeps an older state from getting a higher number.
    with create_version(EXPORT_DIR.value or default_export_dir) as (temporary_dir, version_dir):
        run = RunFolder.open_trained(run_dir)
        calibration, graph = run.load_calibration(), run.load_graph()

        from tfkg.export.saved_model import save_engine
        from tfkg.inference.engine import InferenceEngine

        engine = InferenceEngine(open_predictor(run, graph), graph, calibration)
        save_engine(engine, graph, temporary_dir)
    print(version_dir)


if __name__ == "__main__":
    command.run(main)
