"""tfkg completes knowledge graphs. Pass --help to any command for its flags.

python -m tfkg.train      Trains a model, evaluates it, and exports it for serving.
python -m tfkg.predict    Predicts with a trained run.
python -m tfkg.evaluate   Evaluates a run, or compares two.
python -m tfkg.grow       Adds and removes facts and entities in a run.
python -m tfkg.search     Tunes a recipe on the validation split.
python -m tfkg.export     Writes a run's next SavedModel.
python -m tfkg.datasets   Prepares a benchmark, or checks your own graph.
"""

import sys

if __name__ == "__main__":
    if set(sys.argv[1:]) - {"-h", "--help"}:
        sys.exit(f"Error: a command follows a dot, as in tfkg.train.\n\n{__doc__}")
    print(__doc__, end="")
