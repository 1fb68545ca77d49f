from contextvars import copy_context

from marketplace.lib.concurrency import fair_scheduler


def test_a_busy_organization_rests_for_another_but_not_for_its_own_new_credential(monkeypatch):
    monkeypatch.setattr(fair_scheduler, "_ACTIVE_SECONDS", 600)
    monkeypatch.setattr(fair_scheduler, "_active", {})

    def request(credential, organization_id):
        fair_scheduler.arrive(credential)
        with fair_scheduler.charged():
            fair_scheduler.belongs_to(organization_id)
        return fair_scheduler.arrive(credential)

    busy = copy_context().run(request, b"its key", -1)
    busy.charge(1000)
    copy_context().run(request, b"the token of one of its calls", -1)
    assert not busy.must_rest()
    copy_context().run(request, b"another organization's key", -2)
    assert busy.must_rest()
