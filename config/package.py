"""`make dist`: the wheel, the source archive and the packaged chart, all with the version in pyproject.toml."""

import subprocess
import sys
import tomllib
from pathlib import Path

from tests.harness import binaries

ROOT = Path(__file__).resolve().parents[1]


def main(folder: str) -> None:
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    versions = [f"--version={version}", f"--app-version={version}"]
    helm = binaries.helm(ROOT / ".tools")
    subprocess.run([helm, "package", ROOT / "config" / "chart", *versions, "--destination", folder], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
