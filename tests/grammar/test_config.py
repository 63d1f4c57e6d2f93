import json

import pytest

from absa_engine import get_template
from absa_engine.grammar.config import Config

STORED = {"version": 1, "template": "mvp", "task": "tasd", "categories": ["x"], "views": ["CAS"]}


@pytest.fixture(params=["by hand", "saved"])
def path(request, tmp_path):
    (path := tmp_path / "absa_engine.json").write_text(json.dumps(STORED))
    if request.param == "saved":
        Config.load(path).save(path)
    return path


def test_stored_settings_open_whole(path):
    assert Config.load(path, task=None) == Config.resolve("mvp", "tasd", ["x"], views=["CAS"])


def test_another_template_keeps_the_task_and_its_views(path):
    config = Config.load(path, template="markers")
    assert config == Config.resolve("markers", "tasd", ["x"], views=["CAS"])


@pytest.mark.parametrize(
    "given", [{"template": "mvp", "task": "e2e"}, {"template": get_template("mvp", "e2e")}]
)
def test_other_elements_drop_the_views(path, given):
    assert Config.load(path, **given) == Config.resolve("mvp", "e2e")


@pytest.mark.parametrize("template", [{"prompt": 1, "layout": "", "separator": ""}, {}, [1]])
def test_a_malformed_template_is_a_clear_error(template):
    with pytest.raises(ValueError, match="template"):
        Config.resolve(template, "e2e")
