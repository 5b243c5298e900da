"""The commands, run as a user runs them."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INVALID_COMMANDS = {
    "train --dataset=example --run_dir=r --dimm=3": "dimm",
    "train --dataset=example --run_dir=r --dim=0": "dim must be at least 1",
    "train --dataset=example --run_dir=r --model=nope": "transe",
    "train --dataset=example": "--run_dir",
    "train --run_dir=r": "--graph=PATH or --dataset",
    "train --run_dir=r --dataset=example --graph=g": "either",
    "train --run_dir=r --graph=missing.tsv": "missing.tsv",
    "train --run_dir=r --flagfile=missing.cfg": "missing.cfg",
    "train --run_dir=r --dataset=fb15k --concepts=missing.tsv": "missing.tsv",
    "train --run_dir=r --dataset=fb15k --warm_start=missing": "missing",
    "train --run_dir=r --flagfile=../configs/fb15k/tkrl.cfg --graph=mine.tsv": "mine.tsv",
    "train --run_dir=r --dataset=example --split_seed=1": "--split_seed requires a --graph",
    "train --run_dir=r --dataset=example --dim=1000000": "GiB",
    "train --run_dir=r --dataset=example --multi_worker": "TF_CONFIG",
    "train --run_dir=r --dataset=example --dim=101": "even dim",
    "train --run_dir=r --dataset=example --norm=l1": "--model=tkrl",
    "train --run_dir=r --dataset=example --model=transe --n3=0.1": "--model=complex",
    "train --run_dir=r --dataset=example --time_budget=-1": "time_budget",
    "train --run_dir=r --dataset=example --model_module=missing": "No module named 'missing'",
    "train --run_dir=r --dataset=example --model_module=mine.py": "takes a module name",
    "search --dataset=example": "--output",
    "evaluate --run_dir=r --against=o --report=r.html": "--against or --report",
    "evaluate --run_dir=r": "does not exist",
    "evaluate --run_dir=r --split=valid --triples=t.tsv": "only one of",
    "evaluate --run_dir=../run --relations=nope": "No relation has the label or name 'nope'",
    "evaluate --run_dir=../run --triples=missing.tsv": "missing.tsv",
    "evaluate --run_dir=../run --columns=1,2,3": "columns applies only to",
    "evaluate --run_dir=../run --candidate_sets=../run/run.json": ".npz or Parquet",
    "evaluate --run_dir=../run --candidate_sets=../run/graph.npz": "head_neg or tail_neg",
    "train --run_dir=r --dataset=example --seeds=1,1": "two seeds, all distinct",
    "train --run_dir=r --dataset=example --seeds=a,b": "takes integers",
    "train --run_dir=r --dataset=example --seeds=0,1 --seed=2": "either --seed or --seeds",
    "train --run_dir=../run --dataset=example --seeds=0,1": "holds a single run",
    "grow --run_dir=r": "--additions",
}


def read_blocks(language, page="README.md"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def test_the_readme_runs(run_python, tmp_path, graph_dir):
    """Runs its commands in order, with a synthetic graph for "my_graph" and without FB15K."""
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    (tmp_path / "my_graph").symlink_to(graph_dir)
    (tmp_path / "new_triples.tsv").write_text("Ada\twrote\te2\nAda\twrote\te6\n")
    facts = (graph_dir / "triples.tsv").read_text() + (tmp_path / "new_triples.tsv").read_text()
    (tmp_path / "facts.csv").write_text("head,relation,tail\n" + facts.replace("\t", ","))
    quickstart = re.search(r"python -m tfkg\.train .*", (ROOT / "Makefile").read_text())[0]
    lines = "".join(read_blocks("sh")).replace("make quickstart", quickstart).splitlines()
    commands = [
        shlex.split(line, comments=True)[1:]
        for line in lines
        if line.startswith("python ") and "fb15k" not in line
    ]
    assert len(commands) >= 5
    # The first examples of these pages read the quickstart's run.
    examples = [read_blocks("python", f"docs/{name}.md")[0] for name in ("predict", "serving")]
    blocks = [*read_blocks("python"), *examples, *read_blocks("python", "docs/notebooks.md")]
    commands.append(["-c", "\n".join(dict.fromkeys(blocks))])
    results = [run_python(*each, cwd=tmp_path, optimize=each is commands[0]) for each in commands]
    for result in results:
        assert result.returncode == 0, result.stderr
        assert result.stdout
    for result in results[:-1]:
        assert not re.search(r"^[IWE]\d{4} |WARNING|oneDNN|Warning", result.stderr, re.M)

    metrics = json.loads((tmp_path / "runs/quickstart/metrics.json").read_text())
    assert metrics["test"]["filtered"]["hits@10"] > 0.8
    assert (
        metrics["test"]["filtered"]["mrr"] > metrics["test"]["embedding"]["filtered"]["mrr"] + 0.1
    )
    assert "confidence" in results[0].stdout and "confidence" in results[1].stdout
    assert "Entities, filtered" in results[0].stdout
    assert "triples/s" not in results[0].stdout
    assert "triples/s" in results[0].stderr
    assert results[0].stderr.count("Evaluating ") == results[0].stderr.count("report.html") == 1
    assert (tmp_path / "runs/mine/export/2/saved_model.pb").exists()
    reruns = [
        run_python("-m", "tfkg.train", f"--flagfile={tmp_path}/runs/{name}/flags.cfg", cwd="/")
        for name in ("quickstart", "mine")
    ]
    for rerun in reruns:
        assert "finished already" in rerun.stderr
    assert reruns[0].stdout == results[0].stdout


def test_the_package_lists_its_commands(run_python, tmp_path):
    package = ROOT / "tfkg"
    expected = [path.parent.name for path in package.glob("*/__main__.py")]
    expected += [path.stem for path in package.glob("*.py") if "command.run" in path.read_text()]
    listed = re.findall(r"-m tfkg\.(\w+)", run_python("-m", "tfkg", cwd=tmp_path).stdout)
    assert sorted(listed) == sorted(expected)
    assert "follows a dot" in run_python("-m", "tfkg", "train", cwd=tmp_path).stderr


@pytest.mark.slow
def test_a_searched_flagfile_trains_seeds_that_are_summarized(run_commands, tmp_path, graph_dir):
    lines = [
        f"search --graph={graph_dir} --output=best.cfg --trials=1 --epochs=2",
        "train --flagfile=best.cfg --run_dir=r --seeds=3,10",
        "evaluate --run_dir=r/seed_3 --against=r/seed_3",
        f"evaluate --run_dir=r --triples={graph_dir}/triples.tsv --relations=wrote,knows --json",
    ]
    search, train, comparison, evaluation = run_commands(
        lines, cwd=tmp_path, preload_tensorflow=True
    )
    assert "best.cfg holds" in search.stdout, search.stderr
    assert "Chosen" not in train.stderr
    assert "Difference in MRR: +0.0000" in comparison.stdout, comparison.stderr
    first, second = (
        json.loads((tmp_path / f"r/seed_{seed}/metrics.json").read_text())["test"]["filtered"][
            "mrr"
        ]
        for seed in (3, 10)
    )
    assert first != second
    assert f"{(first + second) / 2:.3f} ± {abs(first - second) / 2**0.5:.3f}" in train.stdout
    summary = json.loads(evaluation.stdout)
    assert (summary["seeds"], summary["differing_options"]) == ([3, 10], [])
    first, second = (run["triples"] for run in summary["runs"])
    assert list(first["breakdowns"]["relation"]) == ["knows", "wrote"]
    assert first["skipped_by_reason"]["that the model was trained on"] > 100
    assert summary["mean"]["triples"]["raw"]["mr"] == (first["raw"]["mr"] + second["raw"]["mr"]) / 2


@pytest.fixture(scope="module")
def invalid_command_results(run_commands, tmp_path_factory):
    directory = tmp_path_factory.mktemp("invalid") / "cwd"
    directory.mkdir()
    directory.with_name("configs").symlink_to(ROOT / "configs")
    shutil.copytree(ROOT / "tests/runs/stored/version_2", directory.with_name("run"))
    results = run_commands(INVALID_COMMANDS, cwd=directory)
    assert not list(directory.iterdir())
    return dict(zip(INVALID_COMMANDS, results, strict=True))


@pytest.mark.parametrize(("line", "cause"), INVALID_COMMANDS.items())
def test_invalid_input_is_reported_before_tensorflow_loads(invalid_command_results, line, cause):
    result = invalid_command_results[line]
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
    assert not result.loaded_tensorflow
