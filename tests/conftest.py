import os
import shutil
from pathlib import Path

import pytest
import torch
from pretend_cuda import PretendCuda

import kgcausal as kc
from kgcausal.cli import main


@pytest.fixture(scope="session")
def world():
    return kc.datasets.simulate_films(users=500, items=300)


@pytest.fixture(scope="session")
def model(world):
    return kc.LightGCN(device="cpu").fit(world.graph)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "films.kgc"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def games():
    return Path(__file__).parents[1] / "graphs" / "games"


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("KGCAUSAL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set KGCAUSAL_DATA to the folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or pytest.skip("needs chromium on PATH")


@pytest.fixture
def pretend_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with PretendCuda() as mode:
        yield mode


@pytest.fixture(params=["cuda", "pretended"])
def cuda(request):
    if request.param == "pretended":
        request.getfixturevalue("pretend_cuda")
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def run(capsys):
    """Run the command line, check its exit status, and return what it printed."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def planted():
    """A fitted model for each kind of planted unfairness."""
    return {
        truth: kc.LightGCN(device="cpu").fit(kc.datasets.simulate_films(planted=truth).graph)
        for truth in ("exposure", "quality", "fame")
    }
