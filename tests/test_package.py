"""The layout of the source, and its installation."""

import ast
import shutil
import sys
import tomllib

import pytest

from scripts.support.processes import ROOT, create_python312_venv, run_command

SHARED = 0  # the layer of a module that LAYERS does not list
LAYERS = {
    name: index
    for index, names in enumerate(
        [
            "models",
            "sae",
            "steering",
            "bundle results evaluation",
            "inference",
            "build study",
            "lab",
            "cli dashboard",
        ],
        1,
    )
    for name in names.split()
}


def list_imports(directory):
    """(file, imported module) for every import below `directory`."""
    for path in (ROOT / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(ROOT), prefix + alias.name) for alias in node.names)


@pytest.mark.parametrize("directory", ["sae", "steering", "steerscope"])
def test_imports_follow_layer_order(directory):
    for path, module in list_imports(directory):
        package = path.with_suffix("").parts[directory == "steerscope"]
        top_level, _, submodule = module.partition(".")
        assert top_level != "gradio" or package == "dashboard", path
        if top_level == "steerscope" and not package.startswith("__"):
            assert LAYERS.get(submodule.split(".")[0], SHARED) <= LAYERS.get(package, SHARED), (path, module)


def test_only_browser_tests_import_playwright():
    for path, module in list_imports("tests"):
        assert "browser" in path.parts or not module.startswith(("playwright", "tests.browser")), path


def test_benchmarks_and_scripts_do_not_import_tests():
    imports = [*list_imports("benchmarks"), *list_imports("scripts")]
    assert imports and not [path for path, module in imports if module.startswith("tests")]


def test_checkout_imports_beside_user_modules(tmp_path):
    for name in ("sae", "steering", "vlm"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError")
    result = run_command("search", "bridge", cwd=tmp_path, env={"PYTHONPATH": ROOT})
    assert "bridge" in result.stdout, result.stderr


def test_pyproject_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    expected = {
        ".".join(("steerscope", *path.parent.relative_to(ROOT).parts)).replace(
            "steerscope.steerscope", "steerscope"
        )
        for directory in ("sae", "steering", "steerscope")
        for path in (ROOT / directory).rglob("*.py")
    }
    assert set(listed) == expected | {"steerscope.assets"}


def test_spaces_is_not_a_requirement():
    assert "spaces" not in (ROOT / "requirements.txt").read_text()


@pytest.mark.slow
def test_git_url_installs_and_captions(lab, get_gallery_path, tmp_path):
    result = run_command(
        "-m", "pip", "install", "--no-deps", "-t", tmp_path, f"git+{ROOT.as_uri()}", program=[sys.executable]
    )
    assert result.returncode == 0, result.stderr
    result = run_command(
        "caption", get_gallery_path("duck"), cwd=tmp_path, program=[sys.executable, "-m", "steerscope"]
    )
    assert result.stdout.strip() == lab.caption(get_gallery_path("duck"))


@pytest.mark.slow
def test_run_script_rebuilds_venv_only_for_another_interpreter(tmp_path):
    (project := tmp_path / "my project").mkdir()
    shutil.copy(ROOT / "run", project)
    (project / "requirements.txt").touch()
    (project / "pyproject.toml").write_text('[project]\nname = "example"\nversion = "1"\n')
    (project / "app.py").write_text("import sys; print(sys.version_info[:2])")
    marker = project / ".venv" / "marker"

    def get_version(python):
        return run_command(program=[project / "run"], env={"PYTHON": python}).stdout.splitlines()[-1]

    python312 = create_python312_venv(tmp_path / "python312")
    assert get_version(python312) == "(3, 12)"
    marker.touch()
    assert get_version(python312) == "(3, 12)" and marker.exists()
    assert get_version(sys.executable) == str(sys.version_info[:2]) and not marker.exists()
    result = run_command(program=[project / "run"], env={"PYTHON": "false"})
    assert result.returncode == 1 and "Python 3.12 or newer" in result.stderr and (project / ".venv").exists()
