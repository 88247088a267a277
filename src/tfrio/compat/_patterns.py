r"""RE2's regular expressions, which TensorFlow uses, on Python's `re`.

A pattern is rewritten piece by piece. `$` becomes `\Z`, for example, because Python's also matches
before a last line end. Any piece that is not known to mean the same in both is refused.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn

_SPACE = r"\t\n\f\r "  # Python's \s also has \v
_INVALID = "\udc80-\udcff"  # bytes that are not UTF-8, which no class of RE2 matches
_NAMED_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": _SPACE + r"\v",
    "upper": "A-Z",
}
_OUTSIDE_A_CLASS = {
    r"\A": r"\A",
    r"\z": r"\Z",
    r"\b": r"\b",
    r"\s": f"[{_SPACE}]",
    r"\S": f"[^{_SPACE}{_INVALID}]",
    r"\D": rf"[^\d{_INVALID}]",
    r"\W": rf"[^\w{_INVALID}]",
    "{": r"\{",
}
_SAME_ESCAPE = re.compile(r"\\([dwafnrtv]|x[0-9a-fA-F]{2}|[ -/:-@\[-`{-~])")
_ESCAPE = r"\\x[0-9a-fA-F]{2}|\\.?"
_MEMBER = re.compile(rf"\[:\^?[a-z]+:\]|{_ESCAPE}|.", re.DOTALL)
_PIECE = re.compile(
    rf"""(?P<times>(?:[*+?]|\{{\d+(?:,\d*)?\}})\??)
    | \[(?P<negation>\^?+)(?P<members>\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+)\]
    | \(\?P<\w+> | \(\?:? | {_ESCAPE} | .""",
    re.VERBOSE | re.DOTALL,
)


def _refuse(what: str) -> NoReturn:
    raise NotImplementedError(
        f"{what} would not work as in TensorFlow's RE2: use a simpler pattern, or Python's re"
    )


def _translate_member(member: str) -> str:
    if member == r"\s":
        return _SPACE
    if member == r"\S":
        return r"\S\v"
    if member[2:-2] in _NAMED_CLASSES:
        return _NAMED_CLASSES[member[2:-2]]
    if member in ("-", r"\D", r"\W") or _SAME_ESCAPE.fullmatch(member):
        return member
    if len(member) > 1:
        _refuse(member)
    return re.escape(member)


def _translate_piece(piece: re.Match[str], flags: str) -> str:
    text = piece[0]
    if piece["members"] is not None:
        members = "".join(map(_translate_member, _MEMBER.findall(piece["members"])))
        return f"(?:(?![{_INVALID}])[{piece['negation']}{members}])"
    if text == ".":
        return f"[^{_INVALID}]" if "s" in flags else rf"[^\n{_INVALID}]"
    if text == "$" and "m" not in flags:
        return r"\Z"
    if text in _OUTSIDE_A_CLASS:
        return _OUTSIDE_A_CLASS[text]
    if text == "(?" or (text.startswith("\\") and not _SAME_ESCAPE.fullmatch(text)):
        _refuse(piece.string[piece.start() :][:4])
    return text


def _translate(pattern: str, flags: str) -> str:
    parts: list[str] = []
    group_starts: list[int] = []
    closed_start = 0
    was_repeated = False
    for piece in _PIECE.finditer(pattern):
        if piece["times"] and was_repeated:
            _refuse(f"a second repetition in {pattern!r}")
        was_repeated = bool(piece["times"])
        # The two engines leave a loop at different points once its body has matched nothing.
        is_loop = was_repeated and piece[0][0] != "?" and parts[-1:] == [")"]
        if is_loop and re.fullmatch("".join(parts[closed_start:]), ""):
            _refuse("repeating a group that can be empty")
        if piece[0].startswith("("):
            group_starts.append(len(parts))
        elif piece[0] == ")" and group_starts:
            closed_start = group_starts.pop()
        parts.append(_translate_piece(piece, flags))
    return "".join(parts)


class Pattern:
    """A compiled pattern, which takes and gives UTF-8 bytes."""

    def __init__(self, pattern: bytes) -> None:
        text = pattern.decode()
        opening = re.match(r"\(\?[ims]+\)|", text)
        assert opening
        flags = opening[0]
        self._ignores_case = "i" in flags
        if self._ignores_case and (not text.isascii() or re.search(r"\\x[89a-fA-F]", text)):
            _refuse("(?i) with letters outside ASCII")
        try:
            self._compiled = re.compile(flags + _translate(text[len(flags) :], flags), re.ASCII)
        except re.error as error:
            _refuse(f"{text!r} ({error})")

    def _decode(self, value: bytes) -> str:
        text = value.decode(errors="surrogateescape")
        if self._ignores_case and ("\u017f" in text or "\u212a" in text):  # RE2's s and k
            _refuse("(?i) on a long s or a Kelvin sign")
        return text

    def matches(self, value: bytes) -> bool:
        """Return whether the whole string matches."""
        return self._compiled.fullmatch(self._decode(value)) is not None

    def make_replacer(self, rewrite: bytes, replace_all: bool) -> Callable[[bytes], bytes]:
        """Return a function that puts `rewrite` in place of each match, or of the first."""
        template = rewrite.decode(errors="surrogateescape")
        known = ["\\", *map(str, range(min(self._compiled.groups, 9) + 1))]
        for escaped in re.findall(r"\\(.?)", template):
            if escaped not in known:
                _refuse(f"\\{escaped} in the rewrite")
        template = re.sub(r"\\(.)", lambda m: m[0] if m[1] == "\\" else rf"\g<{m[1]}>", template)

        def replace(value: bytes) -> bytes:
            text = self._decode(value)
            if replace_all:
                text = self._replace_all(text, template)
            else:
                text = self._compiled.sub(template, text, count=1)
            return text.encode(errors="surrogateescape")

        return replace

    def _replace_all(self, text: str, template: str) -> str:
        """Unlike `re.sub`, RE2 takes no empty match where the last match ended."""
        parts: list[str] = []
        copied, start, last_end = 0, 0, -1
        while start <= len(text):
            found = self._compiled.search(text, start)
            if found is None:
                break
            if found.end() == last_end:
                start += 1
                continue
            parts += [text[copied : found.start()], found.expand(template)]
            copied = start = last_end = found.end()
        return "".join(parts) + text[copied:]
