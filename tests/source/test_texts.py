"""Which code counts as installed."""

import os
import site
import sys
from pathlib import Path

from gradsan.source.texts import Owner, Texts, installed_folders


def test_a_project_inside_the_environment_is_the_users():
    texts = Texts()
    assert texts.owner(str(Path(sys.prefix, "project", "train.py"))) is Owner.USER
    assert texts.owner(str(Path(site.getsitepackages()[-1], "trainer.py"))) is Owner.FRAMEWORK


def test_of_the_folders_that_windows_lists_only_that_of_packages_counts():
    packages = Path(sys.prefix, "Lib", "site-packages").resolve()
    assert installed_folders([sys.prefix, str(packages)]) == (os.path.normcase(packages) + os.sep,)
