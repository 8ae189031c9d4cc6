"""The examples in the docstrings and in the manual run, and give what they show."""

import doctest
import inspect
import re

import pytest

import lockstep_fhe
import lockstep_fhe.ray
from lockstep_fhe import bfv, ckks, tfhe


@pytest.mark.parametrize("module", [tfhe, bfv, ckks], ids=lambda module: module.__name__)
def test_a_modules_example(module):
    failed, attempted = doctest.testmod(module)
    assert attempted > 3 and not failed


@pytest.mark.parametrize("page", ["README.md", "docs/models.md", "docs/python.md", "docs/services.md"])
def test_a_pages_examples(root, page, tmp_path, monkeypatch):
    """A page's blocks run in turn, as one script. Their own assertions check the results."""
    monkeypatch.chdir(tmp_path)
    script = "\n".join(re.findall(r"```python\n(.*?)```", (root / page).read_text(), re.DOTALL))
    assert "assert " in script
    exec(compile(script, page, "exec"), {})  # noqa: S102


def test_everything_public_has_a_docstring():
    owners = [getattr(module, name) for module in (lockstep_fhe, lockstep_fhe.ray, tfhe, bfv, ckks) for name in module.__all__]
    members = [
        member for owner in filter(inspect.isclass, owners) for name, member in inspect.getmembers(owner) if name[0] != "_"
    ]
    described = [own for own in owners + members if inspect.isfunction(own) or inspect.isclass(own) or isinstance(own, property)]
    assert len(described) > 250 and not [own for own in described if not own.__doc__]
