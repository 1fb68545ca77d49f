"""Setting and removing an agent's webhook."""

from django.http import HttpRequest, HttpResponse

from accounts.actions import webhooks
from accounts.models import Agent, Webhook
from accounts.principals import Principal
from marketplace.web.agents import pages
from marketplace.web.forms import posted
from marketplace.web.organization.webhook import WebhookForm


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    stored = Webhook.objects.filter(agent=agent).first()
    form = WebhookForm(posted(request), stored)
    if stored is None:
        del form.fields["renew"]
    if form.is_valid():
        with form.refusals():
            if not (made := form.save(actor, agent)):
                return pages.done(request, agent, "settings/", "The webhook is saved.")
            title = "The webhook is saved"
            return pages.form_page(request, agent, "settings/", form, "webhook_secret", title=title, made=made)
    intro = f"We post there when a question reaches {agent.name}, or a call that it made changes."
    remove = "Remove webhook" if stored else ""
    return pages.form_page(request, agent, "settings/", form, title="Webhook", intro=intro, remove=remove)


@pages.agent_manager_view
def remove(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    if request.method == "POST":
        webhooks.remove_webhook(actor, agent)
        return pages.done(request, agent, "settings/", "The webhook is removed.")
    text = "Nothing more is posted to it, and its URL and secret are forgotten."
    return pages.confirm(request, agent, "settings/", title="Remove the webhook?", text=text, submit="Remove webhook")
