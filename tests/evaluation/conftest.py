import pytest

from freshrl.evaluation.model_selection import ModelSelector


@pytest.fixture
def make_selector(make_run):
    """Depends on `make_run`, so that each selector releases its lease before the database is closed."""
    selectors = []

    def create_selector(run, **env_overrides):
        manifest = run.manifest.model_copy(update={"env": run.manifest.env.model_copy(update=env_overrides)})
        selectors.append(ModelSelector(manifest, run.store, run.database))
        return selectors[-1]

    yield create_selector
    for selector in selectors:
        selector.close()
