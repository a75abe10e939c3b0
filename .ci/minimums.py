"""Prints the package's requirements, and those of the extras named, each pinned to its lower bound."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for group in (project["dependencies"], *(project["optional-dependencies"][extra] for extra in sys.argv[1:])):
    for requirement in group:
        if ">=" not in requirement:
            sys.exit(f"{requirement} has no lower bound")
        print(requirement.replace(">=", "=="))
