"""Building objects from `_target_` config nodes, against `hydra.utils.instantiate`."""

import hydra
import pytest

from padless.system.instantiate import build


@pytest.mark.parametrize(
    "node",
    [
        {"a": [1, {"b": 2}], "c": {"_target_": "builtins.dict", "d": [3]}},
        {"_convert_": "all", "a": [1], "c": {"_target_": "builtins.dict", "d": [3]}},
        {"_recursive_": False, "c": {"_target_": "no.Such"}},
        {"a": [{"_target_": "builtins.int", "_args_": ["7"]}]},
    ],
)
def test_a_config_node_is_built_as_hydra_builds_it(node):
    def typed(value):
        inner = {k: typed(value[k]) for k in value} if hasattr(value, "keys") else value
        return type(value), inner

    node = {"_target_": "builtins.dict", **node}
    assert typed(build("model", node, as_hydra=True)) == typed(hydra.utils.instantiate(node))
