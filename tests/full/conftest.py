import pytest


@pytest.fixture(scope="session")
def assets(request):
    folder = request.config.getoption("--assets")
    if not folder or not (folder / "data").is_dir():
        pytest.fail("These checks need --assets=FOLDER, holding data/ and checkpoints/.")
    return folder
