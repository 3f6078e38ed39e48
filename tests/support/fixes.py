import yaml

from tests.support.projects import SETTINGS


def builder(project):
    return yaml.safe_load((project.root / SETTINGS).read_text())["workers"]["builder"]


def proven(outcome):
    return {fix["check"]: fix["proven"] for fix in outcome.report["fixes"]}
