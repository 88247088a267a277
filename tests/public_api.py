"""Every public name, signature and flag, as lines of text.

After adding one: python -m tests.public_api > tests/compatibility/public_api.txt
"""

import importlib
import inspect
from pathlib import Path

from tfrio._dataset.batches import Batches
from tfrio._verify import Report

PINNED = Path(__file__).parent / "compatibility" / "public_api.txt"

CORE = ["tfrio", "tfrio.schema", "tfrio.proto", "tfrio.convert", "tfrio.compat", "tfrio.cli"]
WITH_EXTRAS = ["tfrio.torch", "tfrio.spark"]

# Classes that have no public name, but whose members users rely on.
RETURNED = {"tfrio.Dataset.batches()": Batches, "tfrio.verify()": Report}


def _signature(function):
    def shown(parameter):
        default = parameter.default
        if (
            not isinstance(default, str | int | float | tuple | None)
            and default is not parameter.empty
        ):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    found = inspect.signature(function)
    return str(inspect.Signature([shown(p) for p in found.parameters.values()]))


def _is_ours(value):
    module = getattr(value, "__module__", None) or ""
    return module.startswith("tfrio") and module != "tfrio.proto"


def members(name, value, seen):
    """(dotted name, value) of `value` and of all that is public within it."""
    yield name, value
    if (
        not (inspect.ismodule(value) or (inspect.isclass(value) and _is_ours(value)))
        or value in seen
    ):
        return
    seen.add(value)
    if inspect.ismodule(value):
        inner = {key: getattr(value, key) for key in value.__all__}
    else:
        classes = [cls for cls in reversed(value.__mro__) if _is_ours(cls)]
        inner = dict.fromkeys(getattr(value, "__dataclass_fields__", ()))
        inner |= {key: v for cls in classes for key, v in vars(cls).items()}
        inner = {key: v for key, v in inner.items() if not key.startswith("_")}
    for key in sorted(inner):
        yield from members(f"{name}.{key}", getattr(inner[key], "__func__", inner[key]), seen)


def lines_of(module):
    seen = set()
    found = list(members(module, importlib.import_module(module), seen))
    for name, cls in RETURNED.items() if module == "tfrio" else ():
        found += list(members(name, cls, seen))[1:]
    for name, value in found:
        function = value.__init__ if inspect.isclass(value) else value
        is_made_by_users = (
            not inspect.isclass(value)
            or value.__name__ not in ("Dataset", "Tensor")
            or "torch" in name
        )
        has_signature = inspect.isfunction(function) and _is_ours(function) and is_made_by_users
        yield name + (_signature(function) if has_signature else "")
        for command in getattr(value, "commands", {}).values() if module == "tfrio.cli" else ():
            for parameter in command.params:
                choices = getattr(parameter.type, "choices", ())
                for flag in [*parameter.opts, *parameter.secondary_opts]:
                    yield " ".join([name, command.name, flag, *map(str, choices)])


def pinned(module):
    """The lines on record for a module."""
    sections = PINNED.read_text().strip().split("\n\n")
    return next(lines for section in sections if (lines := section.splitlines())[0] == module)


if __name__ == "__main__":
    print("\n\n".join("\n".join(lines_of(module)) for module in CORE + WITH_EXTRAS))
