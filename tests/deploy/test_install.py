"""Runs the Dockerfile's steps without a container engine, to check that the declared dependencies are sufficient."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing
from importlib.metadata import distribution
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from faults.cluster import LocalCluster

REPOSITORY_ROOT = Path(__file__).parents[2]


def run_command(*command, cwd=None):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def find_transitive_dependencies(requirements):
    visited, pending = set(), [(line, "") for line in requirements]
    while pending:
        line, extra = pending.pop()
        requirement = Requirement(line)
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            for name, required_extra in {(requirement.name, option) for option in ("", *requirement.extras)} - visited:
                visited.add((name, required_extra))
                pending += [(line, required_extra) for line in distribution(requirement.name).requires or []]
    return {name for name, _ in visited}


@pytest.fixture(scope="module")
def venv_bin(tmp_path_factory):
    """A virtual environment with the transitive dependencies symlinked, because installing torch takes minutes."""
    venv_directory = tmp_path_factory.mktemp("venv")
    run_command(sys.executable, "-m", "venv", venv_directory)
    [site_packages] = venv_directory.glob("lib/*/site-packages")
    declared_requirements = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for name in find_transitive_dependencies(declared_requirements):
        for top_level_name in {file.parts[0] for file in distribution(name).files} - {"..", "__pycache__"}:
            if not (site_packages / top_level_name).exists():
                (site_packages / top_level_name).symlink_to(distribution(name).locate_file(top_level_name))
    return venv_directory / "bin"


def build_stage(stage_name, venv_bin, build_directory, package_directory=None):
    """Run the COPY and pip steps of `stage_name` in `build_directory`, with `venv_bin` as the image's Python."""
    stages = {}
    for line in (REPOSITORY_ROOT / "deploy/Dockerfile").read_text().splitlines():
        match line.split():
            case ["FROM", base, "AS", name]:
                steps = stages[name] = list(stages.get(base, []))
            case ["COPY", *_] | ["RUN", "pip", *_]:
                steps.append(line)
    build_directory.mkdir()
    for step in stages[stage_name]:
        instruction, *sources, target = step.split()
        if instruction == "RUN":
            run_command("sh", "-c", f"PIP_NO_COMPILE=0 {venv_bin}/{step.removeprefix('RUN ')}", cwd=build_directory)
        for source in sources if instruction == "COPY" else []:
            assert f"!{source}" in (REPOSITORY_ROOT / ".dockerignore").read_text().split()
            source_path = package_directory if source == "deploy/packages" else REPOSITORY_ROOT / source
            (shutil.copytree if source_path.is_dir() else shutil.copy)(source_path, build_directory / target)
    shutil.rmtree(build_directory)


def test_labeling_image_serves_without_torch(make_run, run_directory, tmp_path):
    run_command(sys.executable, "-m", "venv", tmp_path / "venv")
    build_stage("labeling", venv_bin := tmp_path / "venv/bin", tmp_path / "src")
    assert not {"torch", "gymnasium", "ale_py"} & {path.name for path in venv_bin.parent.glob("lib/*/site-packages/*")}
    run = make_run("toy_envs:Rewarded-v0")
    run.create_labeler("teacher 0", "teacher")
    run.fill_queue()
    with closing(
        LocalCluster(run_directory, tmp_path, command=[venv_bin / "freshrl"], services=["labeling"])
    ) as cluster:
        cluster.start_teachers("toy_envs:teacher", answers_per_minute=None, teacher_count=1)
        cluster.wait_for_progress()
        owner_link = run_command(
            venv_bin / "freshrl",
            "invite",
            run_directory,
            "--owner",
            f"--url=http://127.0.0.1:{cluster.services['labeling'].port}",
        )
        assert "<html" in httpx.get(owner_link.strip()).text
    run_command(venv_bin / "freshrl", "labels", "export", run_directory, tmp_path / "labels.parquet")
    assert json.loads(run_command(venv_bin / "freshrl", "status", run_directory, "--json"))["labels"] > 0


def test_full_image_installs_a_user_package_and_trains_on_its_env(venv_bin, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    (package := tmp_path / "packages/toy").mkdir(parents=True)
    shutil.copy(REPOSITORY_ROOT / "tests/support/toy_envs.py", package)
    (package / "pyproject.toml").write_text('[project]\nname = "toy"\nversion = "1"\ndependencies = ["freshrl"]')
    run_command(venv_bin / "pip", "uninstall", "--yes", "freshrl")
    build_stage("cuda", venv_bin, tmp_path / "src", package.parent)

    arguments = ["toy_envs:Rewarded-v0", "--teacher=toy_envs:teacher", "--steps=8000", "--dir=toy"]
    output = run_command(venv_bin / "freshrl", "run", *arguments, cwd=tmp_path)
    assert "Score" in output and "restarted" not in output
    status = json.loads(run_command(venv_bin / "freshrl", "status", "toy", "--json", cwd=tmp_path))
    assert status["labels"] > 0 and status["updates"] > 0
    assert (tmp_path / "toy/agent.mp4").stat().st_size > 1000


@pytest.fixture
def repository(tmp_path):
    """A Git repository with the working tree's sources."""
    repository = tmp_path / "repository"
    shutil.copytree(REPOSITORY_ROOT / "services", repository / "services", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(REPOSITORY_ROOT / name, repository)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in ["init"], ["add", "."], [*identity, "commit", "-m", "test"]:
        run_command("git", *arguments, cwd=repository)
    return repository


def test_wheel_built_from_git_contains_exactly_the_source_files(venv_bin, repository, tmp_path):
    run_command(venv_bin / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{repository.as_uri()}")
    [wheel] = tmp_path.glob("*.whl")
    sources = {str(path.relative_to(repository / "services")) for path in repository.glob("services/**/*.*")}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == sources


def test_python_example_runs_when_installed_from_a_wheel_and_from_git(venv_bin, repository, tmp_path, monkeypatch):
    """Training runs once, because both installations have the same files."""
    monkeypatch.delenv("PYTHONPATH")
    example = re.search(r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/python.md").read_text(), re.S)[1]
    (tmp_path / "example.py").write_text(example)

    def install_package(source):
        """Returns the installed files and their hashes."""
        run_command(venv_bin / "pip", "install", "--no-deps", "--force-reinstall", source)
        [record] = venv_bin.parent.glob("lib/*/site-packages/freshrl-*.dist-info/RECORD")
        return {line for line in record.read_text().splitlines() if line.startswith("freshrl/")}

    run_command(venv_bin / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
    wheel_files = install_package(*tmp_path.glob("*.whl"))
    output = run_command(venv_bin / "python", "example.py", cwd=tmp_path)
    assert "restarted" not in output and 8 <= float(output.splitlines()[-1]) <= 200

    assert install_package(f"git+{repository.as_uri()}") == wheel_files
    code = "import freshrl; print(freshrl.open_run('runs/pole').get_status().steps)"
    assert int(run_command(venv_bin / "python", "-c", code, cwd=tmp_path)) >= 5000
