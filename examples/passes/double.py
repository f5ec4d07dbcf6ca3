#!/usr/bin/env python3
"""A pass of your own, in Python: it turns (* x 2) into (+ x x).

    sxir check examples/rules.sexp --on cpu --through-text 'python3 examples/passes/double.py'
    sxir opt examples/rules.sexp --passes '' --through-text 'python3 examples/passes/double.py'

sxir writes the module to its standard input, one instruction a line, so every operand is a name or a literal.
Change the `+` below to a `-`, and `check` shows the first output that is wrong.
"""

import re
import sys
from collections.abc import Iterator
from typing import Union

Form = Union[str, list["Form"]]


def read(tokens: Iterator[str]) -> list[Form]:
    """The forms up to the next closing parenthesis."""
    forms: list[Form] = []
    for token in tokens:
        if token == ")":
            break
        forms.append(read(tokens) if token == "(" else token)
    return forms


def write(form: Form) -> str:
    return form if isinstance(form, str) else "(" + " ".join(map(write, form)) + ")"


def rewrite(form: Form) -> Form:
    match form:
        case ["*", str(x), "2" | "2.0"] | ["*", "2" | "2.0", str(x)]:
            return ["+", x, x]
        case list(items):
            return [rewrite(item) for item in items]
        case _:
            return form


def main() -> None:
    tokens = re.findall(r'"(?:\\.|[^"\\])*"|[()]|[^\s()]+', sys.stdin.read())
    for form in read(iter(tokens)):
        print(write(rewrite(form)))


if __name__ == "__main__":
    main()
