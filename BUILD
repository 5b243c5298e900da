load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")
load("@tfkg_deps//:requirements.bzl", "all_requirements")

package(default_visibility = ["//visibility:public"])

py_library(
    name = "library",
    srcs = glob(["tfkg/**/*.py"]),
    data = glob(
        ["tfkg/**"],
        exclude = [
            "**/*.py",
            "**/__pycache__/**",
        ],
    ),
    imports = ["."],
    deps = all_requirements,
)

[
    py_binary(
        name = "tfkg_" + name,
        srcs = [main],
        main = main,
        deps = [":library"],
    )
    for name, main in {
        "datasets": "tfkg/datasets/__main__.py",
        "evaluate": "tfkg/evaluate.py",
        "export": "tfkg/export/__main__.py",
        "grow": "tfkg/grow.py",
        "predict": "tfkg/predict.py",
        "search": "tfkg/search.py",
        "train": "tfkg/train.py",
    }.items()
]

# One target per directory of tests: //:graph_test runs tests/graph.
[
    py_test(
        name = area + "_test",
        size = "large",
        srcs = ["tests/packaging/pytest_main.py"],
        args = ["tests/" + area],
        data = ["pyproject.toml"] + glob(
            [
                "*.md",
                "benchmarks/**",
                "configs/**",
                "datasets/**",
                "docs/**",
                "export/**",
                "tests/**",
            ],
            allow_empty = True,
            exclude = ["**/__pycache__/**"],
        ),
        main = "tests/packaging/pytest_main.py",
        deps = [":library"],
    )
    for area in {path.split("/")[1]: None for path in glob(["tests/*/test_*.py"])}
]
