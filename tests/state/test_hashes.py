from preflight_tui.state.caches import HASHES, load_identities, save_identities
from preflight_tui.state.store import Store
from tests.support.projects import ROOT

SETTLED = str(ROOT / "pyproject.toml")


def test_a_saved_hash_spares_the_next_read_unless_it_was_altered(tmp_path):
    store = Store(tmp_path)
    first = load_identities(store)
    identity = first.of(SETTLED)
    save_identities(store, first)
    second = load_identities(store)
    assert (second.of(SETTLED), second.has_news) == (identity, False)

    (tmp_path / HASHES).write_text((tmp_path / HASHES).read_text().replace(identity, "0644 " + "0" * 64))
    third = load_identities(store)
    assert (third.of(SETTLED), third.has_news) == (identity, True)
