"""The documented names, arguments and flags, as lines of text.

After documenting one: python -m tests.public_api

A name or flag counts as documented if the code in README.md or docs/ shows it. All the arguments of
such a name count, since `help` documents them. So does all of `tfrio.compat`, whose page refers to
`dir`.
"""

import ast
import functools
import importlib
import inspect
import io
import re

import tfrio
from tests.pages import ROOT

PINNED = ROOT / "tests" / "compatibility" / "public_api.txt"

CORE = ["tfrio", "tfrio.schema", "tfrio.proto", "tfrio.convert", "tfrio.compat", "tfrio.cli"]
WITH_EXTRAS = ["tfrio.torch", "tfrio.spark"]

# The docs show these by their use, as in `len(ds)`, and not by name.
PROTOCOLS = {"__array__", "__enter__", "__getitem__", "__iter__", "__len__", "__next__"}
_SPECIAL = PROTOCOLS | {"__arrow_c_stream__"}


def _make_samples():
    """Return objects whose classes have no public name, or do not list all their attributes."""
    empty = tfrio.open(io.BytesIO())
    fields = [tfrio.Array("int64"), tfrio.Bytes(), tfrio.Text(), tfrio.Image()]
    named = [tfrio.Error(), tfrio.Steps(tfrio.Bytes()), *fields]
    return {f"tfrio.{type(sample).__name__}": sample for sample in named} | {
        "tfrio.Dataset.batches()": empty.batches(1),
        "tfrio.verify()": tfrio.verify(io.BytesIO()),
    }


def _format_signature(function):
    shown = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if not isinstance(default, str | int | float | tuple | None):
            default = default if default is parameter.empty else ...
        shown.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(shown))


def _is_ours(value):
    module = getattr(value, "__module__", None) or ""
    return module.startswith("tfrio") and module != "tfrio.proto"


def members(name, value, seen):
    """Yield the dotted name and value of `value`, and of all that is public within it."""
    yield name, value
    has_members = inspect.ismodule(value) or (inspect.isclass(value) and _is_ours(value))
    if not has_members or value in seen:
        return
    seen.add(value)
    if inspect.ismodule(value):
        inner = {key: getattr(value, key) for key in value.__all__}
    else:
        classes = [cls for cls in reversed(value.__mro__) if _is_ours(cls)]
        inner = dict.fromkeys(getattr(value, "__dataclass_fields__", ()))
        inner |= {key: v for cls in classes for key, v in vars(cls).items()}
        inner = {key: v for key, v in inner.items() if key in _SPECIAL or not key.startswith("_")}
    for key in sorted(inner):
        yield from members(f"{name}.{key}", getattr(inner[key], "__func__", inner[key]), seen)


def _describe(name, value):
    if name.rpartition(".")[2] in _SPECIAL:
        return name
    function = value
    if inspect.isclass(value):
        is_only_returned = value.__name__ in ("Dataset", "Tensor") and "torch" not in name
        function = None if is_only_returned else value.__init__
    if inspect.isfunction(function) and _is_ours(function):
        return name + _format_signature(function)
    return name


def _list_flags(group):
    for command in group.commands.values():
        yield f"tfrio {command.name}"
        for parameter in command.params:
            choices = getattr(parameter.type, "choices", ())
            for flag in [*parameter.opts, *parameter.secondary_opts]:
                if flag.startswith("-"):
                    yield " ".join(["tfrio", command.name, flag, *map(str, choices)])


def list_offered(module):
    """Return a line for everything public that a module has today."""
    imported = importlib.import_module(module)
    if module == "tfrio.cli":
        return [module, *_list_flags(imported.main)]
    seen = set()
    found = dict(members(module, imported, seen))
    if module == "tfrio":
        for name, sample in _make_samples().items():
            found |= list(members(name, type(sample), seen))[1:]
            attributes = [key for key in getattr(sample, "__dict__", ()) if key[0] != "_"]
            found = dict.fromkeys(f"{name}.{key}" for key in attributes) | found
    return [_describe(name, found[name]) for name in sorted(found)]


@functools.cache
def _read_documented_words():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    text = "\n".join(page.read_text("utf-8") for page in pages)
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.S))
    return {*re.findall(r"\w+", code), *re.findall(r"(?<![\w-])-[\w-]+", code), *PROTOCOLS}


def split_line(line):
    """Return a line's name, and the arguments or choices that follow it."""
    if line.startswith("tfrio "):
        words = line.split()
        return " ".join(words[:3]), words[3:]
    name, signature = re.fullmatch(r"((?:[\w.]|\(\)\.)+)(\(.*\))?", line).groups()
    return name, parse_arguments(signature or "()")


def parse_arguments(signature):
    """Return each argument with its default. One that may be positional has its place as well."""
    found = ast.parse(f"def f{signature}: pass").body[0].args
    positional = [*found.posonlyargs, *found.args]
    defaults = [None] * (len(positional) - len(found.defaults)) + found.defaults + found.kw_defaults
    arguments = []
    for place, argument in enumerate(positional + found.kwonlyargs):
        text = argument.arg
        if defaults[place] is not None:
            text += f"={ast.unparse(defaults[place])}"
        arguments.append(f"{text} at {place}" if place < len(positional) else text)
    return arguments


def find_last_word(name):
    return re.split(r"[. ]", name)[-1]


def list_documented(module):
    """Return the lines of `list_offered` that the docs show. The first names the module."""
    if module == "tfrio.compat":
        return list_offered(module)
    first, *lines = list_offered(module)
    words = _read_documented_words()
    return [first, *(line for line in lines if find_last_word(split_line(line)[0]) in words)]


def read_pinned(module):
    """Return the lines on record for a module."""
    sections = [text.splitlines() for text in PINNED.read_text("utf-8").strip().split("\n\n")]
    return next(lines for lines in sections if lines[0] == module)


def find_missing(lines, among):
    """Return the names, arguments and choices in `lines` that `among` lacks."""
    present = dict(map(split_line, among))
    missing = []
    for name, parts in map(split_line, lines):
        if name in present:
            missing += [f"{name}: {part}" for part in parts if part not in present[name]]
        else:
            missing.append(name)
    return missing


if __name__ == "__main__":
    sections = ["\n".join(list_documented(module)) for module in CORE + WITH_EXTRAS]
    PINNED.write_text("\n\n".join(sections) + "\n", "utf-8")
