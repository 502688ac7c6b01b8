"""`make mutants`: runs mutmut on one area of `areas.toml`, and prints the mutants that no test notices.

It is run as a script, so that `tests` and `pkg` are first imported from mutmut's copy of the project.
"""

import tomllib
from pathlib import Path

import click
from mutmut import __main__ as mutmut
from mutmut.configuration import config
from mutmut.mutation.mutators import mutation_operators
from operators import OPERATORS

AREAS = tomllib.loads(Path(__file__).with_name("areas.toml").read_text())
KILLED = (1, 3)  # pytest's exit codes


def patterns_of(area):
    """mutmut's names for the mutants of the area's functions."""
    for path, functions in area["functions"].items():
        module = path.removesuffix(".py").replace("/", ".")
        for function in functions:
            mangled = f"xǁ{function.replace('.', 'ǁ')}" if "." in function else f"x_{function}"
            yield f"{module}.{mangled}__mutmut_*"


def exit_codes(patterns):
    """By mutant. mutmut refuses a pattern that matches nothing, so a function that has been renamed is noticed."""
    codes = {}
    for pattern in patterns:
        mutants, _ = mutmut.collect_source_file_mutation_data(mutant_names=[pattern])
        codes |= {name: code for _, name, code in mutants}
    return codes


@click.command()
@click.argument("name", type=click.Choice(list(AREAS)))
@click.option("--survivors", is_flag=True, help="Try only the mutants that the last run did not kill.")
def main(name, survivors):
    area = AREAS[name]
    mutation_operators[:] = OPERATORS
    settings = config()
    settings.only_mutate = list(area["functions"])
    settings.pytest_add_cli_args_test_selection = area["tests"]
    settings.mutants_dir /= name

    patterns = chosen = list(patterns_of(area))
    if survivors:
        chosen = [mutant for mutant, code in exit_codes(patterns).items() if code not in KILLED]
    if chosen:
        mutmut.cli(["run", "--max-children", "1", *chosen], standalone_mode=False)

    codes = exit_codes(patterns)
    alive = [mutant for mutant, code in codes.items() if code not in KILLED]
    for mutant in alive:
        mutmut.cli(["show", mutant], standalone_mode=False)
    print(f"{name}: {len(codes)} mutants, {len(codes) - len(alive)} killed")


if __name__ == "__main__":
    main()
