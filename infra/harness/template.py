"""template.yaml as data, with `!Ref X` read as `{"Ref": "X"}`."""

from typing import Any

import yaml

from harness.checkout import ROOT


class Loader(yaml.SafeLoader):
    pass


def intrinsic(loader: yaml.SafeLoader, tag: str, node: yaml.Node) -> dict[str, Any]:
    name = tag if tag in ("Ref", "Condition") else f"Fn::{tag}"
    if isinstance(node, yaml.SequenceNode):
        return {name: loader.construct_sequence(node, deep=True)}
    return {name: node.value}


Loader.add_multi_constructor("!", intrinsic)


def load() -> Any:
    return yaml.load((ROOT / "template.yaml").read_text(), Loader)


def resources(kind: str) -> dict[str, Any]:
    """The properties of each resource of a type, by its logical id."""
    return {
        name: resource.get("Properties", {})
        for name, resource in load()["Resources"].items()
        if resource["Type"] == kind
    }
