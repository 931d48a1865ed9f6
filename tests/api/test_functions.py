"""How a caller's functions reach other processes."""

import importlib.util
import os
import pickle
import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import toy_envs
from freshrl import FreshError, inline
from freshrl.api.arguments import NameResolver
from freshrl.api.functions import create_payload, find_import_path
from in_process_run import make_manifest


@pytest.fixture
def unimportable_module(tmp_path, monkeypatch):
    (path := tmp_path / "cell.py").write_text("OFFSET = 2\ndef add(x): return x + OFFSET\ndef judge(x): return add(x)")
    spec = importlib.util.spec_from_file_location("cell", path)
    monkeypatch.setitem(sys.modules, "cell", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


def test_only_a_top_level_function_of_an_importable_module_has_an_import_path(unimportable_module):
    assert find_import_path(toy_envs.teacher) == "toy_envs:teacher"
    assert find_import_path(toy_envs.StallingEnv) == "toy_envs:StallingEnv"
    for function in lambda: None, partial(toy_envs.teacher), toy_envs.StallingEnv().step, unimportable_module.judge:
        assert find_import_path(function) is None


def test_child_imports_a_function_from_its_inherited_descriptor(unimportable_module, tmp_path):
    payload = inline.Payload(create_payload({inline.TEACHER: unimportable_module.judge}).functions)
    (path := tmp_path / "payload").write_bytes(pickle.dumps(payload))
    code = "from freshrl import inline; inline.install_inherited_payload(); print(inline.teacher(5))"
    with path.open("rb") as file:
        environment = os.environ | {inline.DESCRIPTOR_VARIABLE: str(file.fileno())}
        output = subprocess.check_output([sys.executable, "-c", code], env=environment, pass_fds=[file.fileno()])
    assert int(output) == 7


def test_bound_function_is_importable_only_in_its_thread_and_context():
    resolve_encoder = partial(pkgutil.resolve_name, inline.ENCODER)
    with inline.bind_functions({inline.ENCODER: print}), ThreadPoolExecutor(1) as executor:
        assert resolve_encoder() is print
        assert isinstance(executor.submit(resolve_encoder).exception(), FreshError)
    with pytest.raises(FreshError, match="pass it again as `encoder=`"):
        resolve_encoder()


def test_resumed_run_binds_an_importable_function_to_its_inline_path():
    manifest = make_manifest()
    settings = {"view.encoder": toy_envs.teacher}
    assert NameResolver(manifest).resolve_settings(settings) == {"view.encoder": "toy_envs:teacher"}
    view = manifest.settings.view.model_copy(update={"encoder": inline.ENCODER})
    resolver = NameResolver(
        manifest.model_copy(update={"settings": manifest.settings.model_copy(update={"view": view})})
    )
    assert resolver.resolve_settings(settings) == {"view.encoder": inline.ENCODER}
    assert resolver.functions == {inline.ENCODER: toy_envs.teacher}
