from contextvars import copy_context

from marketplace.lib import turns


def test_a_busy_organization_rests_for_another_but_not_for_its_own_new_credential(monkeypatch):
    monkeypatch.setattr(turns, "_ACTIVE_SECONDS", 600)
    monkeypatch.setattr(turns, "_active", {})

    def request(credential, organization_id):
        turns.arrive(credential)
        with turns.charged():
            turns.belongs_to(organization_id)
        return turns.arrive(credential)

    busy = copy_context().run(request, b"its key", -1)
    busy.charge(1000)
    copy_context().run(request, b"the token of one of its calls", -1)
    assert not busy.must_rest()
    copy_context().run(request, b"another organization's key", -2)
    assert busy.must_rest()
