"""The page of one call, cancelling it, and giving feedback on it."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from accounts.principals import Principal
from delegation import access
from delegation.engine import calls, feedback
from delegation.engine.requests import FeedbackRequest
from delegation.models import Call
from marketplace.lib.validation import parsing
from marketplace.web import capability_titles, session
from marketplace.web.calls import tree


@require_safe
@session.member
def show(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    call = access.call(actor, call_id)
    nodes = tree.chains(actor, [call.root_id])
    tops = [node for node in nodes.values() if node.shown_under not in nodes]
    focus = nodes[str(call.pk)]
    orders = [each for each in focus.walk() if each.row.is_order or each.row.awaits_settling]
    tree.add_histories(actor, orders)
    context = {"focus": focus, "nodes": tops, "orders": orders}
    if session.is_htmx(request):
        return render(request, "calls/chain.html", context)
    return render(request, "calls/trace.html", context | {"supplier": capability_titles.suppliers_of([call])[call.pk]})


@require_POST
@session.member
def cancel(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    return _shown_again(request, calls.cancel(actor, call_id))


@require_POST
@session.member
def give_feedback(request: HttpRequest, actor: Principal, call_id: str) -> HttpResponse:
    """A press on a thumb sends no note, since the one that stands there was written about the other thumb."""
    with_note = request.POST.get("with_note")
    given = {"good": (with_note or request.POST.get("good")) == "yes", "note": with_note and request.POST.get("note")}
    return _shown_again(request, feedback.give(actor, call_id, parsing.parse(FeedbackRequest, given)))


def _shown_again(request: HttpRequest, call: Call) -> HttpResponse:
    if session.is_htmx(request):
        return HttpResponse(status=204, headers={"HX-Trigger": "calls:changed"})
    return redirect(call)
