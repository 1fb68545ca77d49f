"""What Send does in the playground. A form's key makes one call or gives one answer, however often it is sent."""

from uuid import uuid4

from django.utils.html import format_html

from accounts.principals import Principal
from delegation.engine import answering, calls, duplicate_orders
from delegation.models import OPEN, Call, Conversation, Question
from marketplace.lib.errors import Refusal, invalid
from marketplace.web.calls import quote_panel
from marketplace.web.calls.composer import Composer

_DIFFERS = "Your first call did go, and is shown above. This one differs from it. Send it again to make a second call."


def first_use(actor: Principal, form: Composer, conversation: Conversation | None) -> Call | None:
    """The call that this very form has already made, or has already answered in."""
    if found := duplicate_orders.started_with(actor, form.next_key):
        return found
    if conversation is None or conversation.caller_key != actor.key or not form.capability.is_chat:
        return None
    latest = conversation.calls.order_by("-id").first()
    asked = Question.objects.filter(hops__via=latest).values_list("answered_by", flat=True) if latest else []
    return latest if any(each and each.get("message") == form.next_key for each in asked) else None


def send(actor: Principal, form: Composer, conversation: Conversation | None, first: Call | None) -> Call | None:
    """Returns the call to show, or None with the reason on the form."""
    if first and not duplicate_orders.was_started_with(first, actor, form.next_key):
        return first
    if form.is_ready():
        with form.refusals(files="uploads"):
            if not first and _must_be_quoted_first(actor, form):
                return None
            if call := _start(actor, form, conversation):
                return call
    if first or form.status == 200:
        form.add_error(None, _DIFFERS)
        form.next_key = uuid4().hex
    return None


def _must_be_quoted_first(actor: Principal, form: Composer) -> bool:
    """Asks for a quote, unless the order needs none or the person has seen the quote for these very arguments."""
    request = form.call_request(None)
    if not quote_panel.is_quoted(actor, form.target, form.capability):
        return False
    if quote_panel.was_seen(actor, form.cleaned_data["seen_quote"], request):
        return False
    form.quote = quote_panel.ask(actor, request, is_again=bool(form.cleaned_data["seen_quote"]))
    return True


def _start(actor: Principal, form: Composer, conversation: Conversation | None) -> Call | None:
    """Starts the call, or returns None if the form's key has already made a different one."""
    request = form.call_request(str(conversation.pk) if conversation else None)
    try:
        arrival = calls.Arrival("web", idempotency_key=form.next_key, is_task=False, has_chosen_key=False)
        call, _ = calls.start(actor, request, arrival)
        if not duplicate_orders.was_started_with(call, actor, form.next_key):
            words = 'This very order <a href="{}">was already placed</a> under that number, so nothing was sent.'
            raise invalid(format_html(words, call.get_absolute_url()), "reference")
        return call
    except Refusal as refusal:
        if refusal.code == "idempotency_conflict":
            return None
        if refusal.code == "account_required" and "connect_url" in refusal.extra:
            words = 'This supplier needs your own login. <a href="{}" target="_blank">Connect it</a>, and send again.'
            raise invalid(format_html(words, refusal.extra["connect_url"])) from None
        if refusal.code == "no_sandbox" and actor.manages and request.target.startswith(f"{actor.organization.slug}/"):
            words = '{} <a href="/agents/{}/settings/sandbox/" target="_blank">Choose what serves its tests</a>.'
            raise invalid(format_html(words, refusal.detail, request.target)) from None
        if refusal.code != "conversation_busy" or conversation is None:
            raise
    waiting = conversation.calls.filter(OPEN).first()
    if not (waiting and form.capability.is_chat and answering.held_on(waiting)):
        words = "Your last call is still open. Wait for it, cancel it, or start a new conversation."
        raise invalid(format_html("<span data-while-open>{}</span>", words))
    try:
        files = [{"file": each} for each in form.cleaned_data["uploads"]]
        answering.answer_in_words(actor, waiting, form.text, message_id=form.next_key, parts=files)
    except Refusal as refusal:
        if refusal.code == "forbidden" or refusal.detail.startswith("That text"):
            raise invalid(
                "That does not answer the question above. Use its card, or type one of its options."
            ) from None
        raise
    return waiting
