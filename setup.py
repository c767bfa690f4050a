"""Package layout. The metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["paddle_u2*"]), "paddle_u2.conf"],
    # Recipes live at the top of the checkout, where speech engineers look for them.
    package_dir={"paddle_u2": "paddle_u2", "paddle_u2.conf": "conf"},
    package_data={
        "paddle_u2": [
            "py.typed",
            "data/demo/*",
            "evaluation/*.html",
            "models/*.json",
            "server/static/*",
        ],
        "paddle_u2.conf": ["*.yaml"],
    },
)
