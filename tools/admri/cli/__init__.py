"""The `admri` command. Its commands import torch only when they run, so that --help is instant."""

import inspect
import sys
from itertools import pairwise
from pkgutil import resolve_name

import fire

from admri import __version__
from admri.cli import bundles
from admri.console import set_up_console
from admri.errors import InputError, suggest
from admri.options import OPTIONS

COMMANDS = {
    "demo": "admri.cli.demo:demo",
    "cohort": "admri.cli.cohort:cohort",
    "preprocess": "admri.cli.preprocess:preprocess",
    "bundles": "admri.cli.bundles:list_bundles",
    "train": "admri.cli.bundles:train",
    "evaluate": "admri.cli.bundles:evaluate",
    "predict": "admri.cli.bundles:predict",
    "explain": "admri.cli.explain:explain",
    "compare": "admri.cli.compare:compare",
    "crossval": "admri.cli.experiments:crossval",
    "search": "admri.cli.experiments:search",
    "scaling": "admri.cli.experiments:scaling",
}


def main() -> None:
    set_up_console()
    name, *words = sys.argv[1:] or ["--help"]
    if name in ("--help", "-h"):
        print(_overview())
    elif name == "--version":
        print(__version__)
    elif name not in COMMANDS:
        raise InputError(
            f"Unknown command {name!r}.{suggest(name, COMMANDS)} `admri --help` lists the commands."
        )
    elif {"--help", "-h"} & set(words):
        print(inspect.getdoc(resolve_name(COMMANDS[name])), bundles.options_help(name, words[0]), sep="")
    else:
        _call(name, words)


def _overview() -> str:
    lines = [
        f"  {name:<12}{resolve_name(command).__doc__.splitlines()[0]}" for name, command in COMMANDS.items()
    ]
    return "\n".join(
        [
            "admri detects Alzheimer's disease in T1 brain MRI. It is for research, not for diagnosis.\n",
            *lines,
            "\n`admri COMMAND --help` describes a command.",
        ]
    )


def _call(name: str, words: list[str]) -> None:
    """Check the arguments first: fire would run a command, and only then complain of a mistyped option."""
    for word, following in pairwise([*words, "--"]):
        option = OPTIONS.get(word.removeprefix("--")) if word.startswith("--") else None
        if option and option.kind.is_text and following.startswith("--"):
            raise InputError(f"{word} has no value. It must be {option.kind.expected}.")
    command = resolve_name(COMMANDS[name])
    signature = inspect.signature(command)

    # As text, or fire would turn the folder 2024_01 into a number.
    @fire.decorators.SetParseFn(str)
    def checked(*args: str, **options: str) -> None:
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            for option in options.keys() - signature.parameters.keys():
                raise InputError(
                    f"Unknown option --{option}.{suggest(option, signature.parameters, prefix='--')}"
                )
        try:
            signature.bind(*args, **options)
        except TypeError as error:
            raise InputError(f"{name}: {error}. See `admri {name} --help`.") from None
        command(*args, **options)

    fire.Fire(checked, command=words, name=f"admri {name}")
