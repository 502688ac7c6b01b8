"""`make fuzz`: runs atheris on one parser. An input that fails is saved in `findings/`, where the tests replay it."""

import sys
from pathlib import Path

import atheris

HERE = Path(__file__).parent


def main(name, seconds):
    with atheris.instrument_imports(include=["pkg", "controller"]):
        from tests.fuzz.parsers import PARSERS

    corpus = HERE.parents[1] / ".fuzz" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(PARSERS[name].seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    options = [f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={HERE / 'findings' / name}-"]
    atheris.Setup([sys.argv[0], str(corpus), *options], PARSERS[name].read)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
