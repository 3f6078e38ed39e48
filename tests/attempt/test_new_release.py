"""Approved text is validated once by each release."""

from unittest.mock import Mock

from preflight_tui.common import release
from preflight_tui.manifest import definition, parsing
from tests.support.projects import MANIFEST, check


def test_approved_text_is_parsed_once_for_each_release(shop, monkeypatch):
    shop.manifest(check("a", "true"))
    shop.check()
    parse = Mock(wraps=definition.parse_manifest)
    monkeypatch.setattr(definition, "parse_manifest", parse)
    for upgrades, version in enumerate([release.__version__, "98.0", "99.0"]):
        monkeypatch.setattr(release, "__version__", version)
        assert (shop.check().code, shop.check().code, shop.status().code) == (0, 0, 0)
        assert parse.call_count == upgrades
    assert len(list(shop.store.glob("approvals/*"))) == 1


def test_approved_text_that_breaks_a_later_rule_gets_that_rules_error(shop, monkeypatch):
    shop.manifest(check("a", "true"))
    shop.check()
    monkeypatch.setattr(parsing, "faults_across_fields", lambda _: ["checks[a]: is too short. Lengthen it."])
    assert shop.check().code == 0
    monkeypatch.setattr(release, "__version__", "99.0")
    outcome = shop.check()
    assert (outcome.code, outcome.report["errors"]) == (2, [f"{MANIFEST}: checks[a]: is too short. Lengthen it."])


def test_text_that_was_validated_is_not_thereby_approved(shop):
    shop.manifest(check("a", "false"))
    shop.check()
    shop.manifest(check("a", "true"))
    assert (shop.check().code, shop.check().code) == (1, 1)
