import ast
import pathlib

import qlda_jax

ORDER = ["version", "_util", "text", "topics", "data", "envs", "agents", "learners", "runs"]
ORDER += ["logs", "tutorial", "explain", "sweeps", "cli"]


def test_each_package_imports_only_those_before_it():
    root, checked = pathlib.Path(qlda_jax.__file__).parent, 0
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        allowed = ORDER[: ORDER.index(path.relative_to(root).parts[0].removesuffix(".py")) + 1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for package, *inner in ((prefix + name.name).split(".") for name in node.names):
                    if package == "qlda_jax":
                        assert inner[0] in allowed, f"{path}, line {node.lineno}"
                        checked += 1
    assert checked


def test_no_folder_is_crowded():
    for folder in pathlib.Path(qlda_jax.__file__).parent.glob("**/"):
        assert len(list(folder.glob("[a-z]*.py"))) <= 13, folder
