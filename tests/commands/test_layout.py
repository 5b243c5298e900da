"""The import structure of the package, read from its syntax trees."""

import ast
import graphlib
from pathlib import Path

import pytest

from tfkg.config import get_model_specs

PACKAGE_DIR = Path(__file__).parents[2] / "tfkg"
ENTRY_POINTS = {"train", "evaluate", "predict", "grow", "search", "__main__"}
# A module imports only from its own level or an earlier one.
LEVELS = [
    {"utilities"},
    {"graph", "layers"},
    {"config"},
    {"models", "datasets"},
    {"inference"},
    {"reranking"},
    {"training", "evaluation"},
    {"artifacts"},
    {"prediction"},
    {"report", "export"},
    {"runs"},
    {"cli"},
    {"entry points"},
]


def read_imports(package_dir):
    """Maps each module to the package's modules that it imports, at any depth of nesting."""
    paths = {
        ".".join(path.relative_to(package_dir.parent).with_suffix("").parts): path
        for path in package_dir.rglob("*.py")
    }
    modules = {name.removesuffix(".__init__") for name in paths}
    imports = {}
    for name, path in paths.items():
        targets = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                targets.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                parents = name.split(".")[: -node.level] if node.level else []
                base = ".".join(filter(None, [*parents, node.module]))
                submodules = (f"{base}.{alias.name}" for alias in node.names)
                targets.update(module if module in modules else base for module in submodules)
        imports[name.removesuffix(".__init__")] = targets & modules
    return imports


def get_component(module):
    _, *parts = module.split(".")
    if not parts or parts[0] in ENTRY_POINTS or parts[-1] == "__main__":
        return "entry points"
    return parts[0] if (PACKAGE_DIR / parts[0]).is_dir() else "utilities"


def check_acyclic(dependencies):
    graphlib.TopologicalSorter(dependencies).prepare()


@pytest.fixture(scope="module")
def imports():
    imports = read_imports(PACKAGE_DIR)
    assert "tfkg.runs.execution" in imports["tfkg.runs.pipeline"]
    return imports


def test_imports_follow_the_package_order(imports):
    level = {name: index for index, names in enumerate(LEVELS) for name in names}
    upward_imports = [
        f"{module} imports {target}"
        for module, targets in imports.items()
        for target in targets
        if level[get_component(target)] > level[get_component(module)]
    ]
    assert not upward_imports


def test_packages_have_no_import_cycle(imports):
    dependencies = {get_component(module): set() for module in imports}
    for module, targets in imports.items():
        component = get_component(module)
        dependencies[component] |= set(map(get_component, targets)) - {component}
    check_acyclic(dependencies)


def test_modules_have_no_import_cycle(imports):
    check_acyclic(imports)


@pytest.mark.parametrize(
    "source",
    [
        "def load():\n    import sample.first",
        "if TYPE_CHECKING:\n    from sample.first import First",
        "from . import first",
    ],
)
def test_a_deferred_or_relative_import_counts_as_a_cycle(tmp_path, source):
    package_dir = tmp_path / "sample"
    package_dir.mkdir()
    (package_dir / "first.py").write_text("from sample import __main__")
    (package_dir / "__main__.py").write_text(source)
    with pytest.raises(graphlib.CycleError):
        check_acyclic(read_imports(package_dir))


def test_no_code_compares_with_a_model_name():
    model_names = {spec.name for spec in get_model_specs()}
    locations = [
        f"{path}:{node.lineno}"
        for path in PACKAGE_DIR.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Compare | ast.MatchValue)
        and any(isinstance(n, ast.Constant) and n.value in model_names for n in ast.walk(node))
    ]
    assert not locations
