"""The inbox, and the routes behind a question card wherever it is shown."""

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from accounts.principals import Principal
from delegation import access
from delegation.actions import connections
from delegation.engine import answering
from delegation.reports import rule_suggestions
from drivethru.actions import accepting_terms
from drivethru.protocol.parts import files_of
from marketplace.lib.errors import Refusal
from marketplace.web import files, idempotency, session
from marketplace.web.inbox import cards
from marketplace.web.pagination import page_of_history

_AT_ONCE = 20


@require_GET
@session.member
def waiting(request: HttpRequest, actor: Principal) -> HttpResponse:
    """The inbox. It has no numbered pages, since answering would shift them, and fetches further cards as needed."""
    shown = cards.cards(actor, access.inbox(actor)[:_AT_ONCE])
    return render(request, "inbox/waiting.html", {"cards": shown, "at_once": _AT_ONCE})


@require_GET
@session.member
def closed(request: HttpRequest, actor: Principal) -> HttpResponse:
    page = page_of_history(request, access.closed_inbox(actor).order_by("-closed_at", "-id"), _AT_ONCE)
    return render(request, "inbox/closed.html", {"page": page, "cards": cards.cards(actor, list(page)), "closed": True})


@require_GET
@session.member
def show(request: HttpRequest, actor: Principal, question_id: str, template: str) -> HttpResponse:
    return render(request, template, {"card": cards.card(actor, question_id)})


@require_GET
@session.member
def download(request: HttpRequest, actor: Principal, question_id: str, index: int) -> HttpResponse:
    return files.download(files_of(access.question(actor, question_id).spec.parts), index)


def _accept_wording(card: cards.Card) -> bool:
    """Accepts just the terms that the card showed. If they have changed again, this refuses the whole form."""
    if card.binding:
        accepting_terms.accept_changes(card.reader, card.binding, {card.row.call.capability: card.row.reworded_digest})
    return bool(card.binding)


@require_POST
@session.member
def decide(request: HttpRequest, actor: Principal, question_id: str) -> HttpResponse:
    before = cards.card(actor, question_id)
    if before.row.is_open and not before.may_answer:
        raise Refusal("forbidden", "This question has not reached you, so it is not yours to answer.")
    before.posted = request.POST
    form, cover, accepted = before.form, None, False
    try:
        if form.is_valid() and form.do == "forward":
            answering.forward(actor, question_id, form.forward_request())
        elif form.is_valid():
            cover = before.cover if form.do == "approve" and form.cleaned_data["cover"] else None
            with transaction.atomic():
                answering.answer(actor, question_id, form.answer_request())
                accepted = form.do == "approve" and form.cleaned_data["accept_change"] and _accept_wording(before)
            if cover:
                connections.add_cover(actor, *cover)
    except Refusal as refusal:
        if refusal.status in (403, 404) and not refusal.field:
            raise
        form.refuse(refusal)
    card = cards.card(actor, question_id)
    too_late, has_signed = bool(form.errors) and not card.row.is_open, form.do == "approve" and not form.errors
    if not has_signed:
        card.form = form
    if not form.errors and not session.is_htmx(request):
        return redirect(card.row)
    saved = before.rule_owner if form.saves_rule and not form.errors else None
    context = {
        "card": card,
        "acted": True,
        "too_late": too_late,
        "saved_on": saved and saved[0],
        "covered": cover and not form.errors,
        "accepted_change": accepted,
    }
    template = "inbox/card_body.html" if session.is_htmx(request) else "inbox/question.html"
    return render(request, template, context, status=409 if too_late else form.status)


@require_POST
@session.member
@idempotency.handled_by_view
def read_back(request: HttpRequest, actor: Principal, question_id: str) -> HttpResponse:
    """The rule that the half-filled card would save, in words. It changes nothing."""
    card = cards.card(actor, question_id)
    if not card.row.is_open:
        return HttpResponse(status=204)
    if not (card.may_answer and card.rule_owner):
        raise Refusal("forbidden", "This answer is not yours to save as a rule.")
    card.posted = request.POST.copy()
    card.posted["do"], card.posted["remember"] = "approve" if card.is_approval else "answer", "on"
    form = card.form
    rule = rule_suggestions.draft(card.row, card.rule_owner, form.answers, form.rule()) if form.is_valid() else None
    return render(request, "inbox/read_back.html", {"rule": rule, "form": form})
