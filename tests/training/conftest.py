import pytest

from tests.builders import engine_for, tiny_model


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """Gives the folder of a family's tiny model."""
    root = tmp_path_factory.mktemp("bases")

    def folder(family):
        if not (root / family).exists():
            wide = {"hidden_size": 64, "intermediate_size": 64, "initializer_range": 0.05}
            model = tiny_model(family, **wide if family == "llama" else {})
            model.save_pretrained(root / family)
            engine_for(model).tokenizer.save_pretrained(root / family)
        return str(root / family)

    return folder
