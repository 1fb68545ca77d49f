"""The form that starts a call: a message in chat, or one capability's arguments."""

from uuid import uuid4

from django import forms
from django.http import HttpRequest, QueryDict
from django.utils import timezone
from django.utils.text import Truncator, get_text_list

from delegation.engine.requests import MAX_REFERENCE_LENGTH, CallRequest
from delegation.models import Call
from delegation.policy import Grant
from drivethru.models import Capability, Upstream
from drivethru.protocol import schemas
from marketplace.lib.validation import parsing
from marketplace.web.arguments.form_tree import UNSET, Arguments
from marketplace.web.calls.quote_panel import QuotePanel
from marketplace.web.files import UploadsField
from marketplace.web.forms import Form, posted


class Composer(Form):
    """The form that starts a call.

    A post with `redraw` sends nothing. It asks for the same form with another row or shape, or as JSON.
    """

    key = forms.CharField(widget=forms.HiddenInput, max_length=64)
    message = forms.CharField(required=False, strip=False, widget=forms.Textarea({"rows": 2}))
    reference = forms.CharField(
        label="Your own order number (optional)", required=False, max_length=MAX_REFERENCE_LENGTH
    )
    seen_quote = forms.CharField(widget=forms.HiddenInput, required=False)
    """The id of the quote that was on the page when the order was placed."""
    uploads = UploadsField(label="Files", required=False)

    def __init__(
        self, request: HttpRequest, grant: Grant, capability: Capability, again: Call | None, *, test: bool
    ) -> None:
        """`again` is an earlier call, whose message and arguments fill the form."""
        data = posted(request)
        initial = {"message": again.message, "reference": again.reference} if again else {}
        super().__init__(data, request.FILES or None, initial=initial)
        self.target, self.capability, self.again, self.test = grant.target, capability, again, test
        self.quote: QuotePanel | None = None
        self.action = request.POST.get("redraw", "").partition(" ")[0]
        self.next_key = request.POST.get("key", "")[:64] or uuid4().hex
        """It stays with the form until a call is made, so that sending it twice makes one."""
        self.time_zone = timezone.get_current_timezone_name()
        self.schema = None if capability.is_chat else grant.schema(capability)
        self.arguments = None if capability.is_chat else self._arguments(data)
        source = capability.upstream.source
        self.takes_text = source.kind.takes_text
        self.takes_files = bool(source.kind.media_types(source, capability.operation))
        file_fields = (capability.operation or {}).get("body", {}).get("files", ())
        if needed := [each["name"] for each in file_fields if each["required"]]:
            self.fields["uploads"].help_text = f"It needs a file for {get_text_list(needed, 'and')}."
            self.fields["uploads"].required = True
        else:
            self.fields["uploads"].label = "Files (optional)"
        if capability.is_chat:
            self.fields["message"].widget.attrs.update(
                rows=1, placeholder=Truncator(f"Message {grant.target.name}").chars(26)
            )
        elif capability.examples:
            self.fields["message"].help_text = f"For example: {capability.examples[0]}"

    def is_down(self) -> bool:
        return Upstream.objects.filter(pk=self.capability.upstream_id, down_since__isnull=False).exists()

    def _arguments(self, data: QueryDict | None) -> Arguments:
        earlier = self.again.arguments or {} if self.again else UNSET
        if data is None and self.schema is None:
            return Arguments.as_json(None, earlier)
        drawn = Arguments(self.schema, data, earlier)
        if self.action != "switch":
            return drawn
        value = drawn.read(strict=False)
        if any(drawn.top.problems()):
            return drawn
        if not drawn.is_json:
            return Arguments.as_json(self.schema, value)
        if (switched := Arguments(self.schema, value=value or UNSET)).is_json:
            strays = ", ".join(sorted(value.keys() - schemas.properties(self.schema).keys())) or "some of this"
            switched.top.error = f"There is no field for {strays}, so this stays as JSON. You can send it as it is."
        return switched

    @property
    def problems(self) -> list[tuple[str, str, str]]:
        """The id, the place and the error of each argument that has one."""
        found = self.arguments.top.problems() if self.arguments else ()
        return [(f"id_{part.name}", place or "Arguments", part.error) for part, place in found]

    @property
    def status(self) -> int:
        return 400 if self.problems else super().status

    def is_ready(self) -> bool:
        """Reads the arguments, and says whether there is a call to make."""
        self._value = self.arguments.read() if self.arguments and self.is_bound else None
        return self.is_valid() and not self.problems

    @property
    def text(self) -> str:
        return str(self.cleaned_data["message"].replace("\r\n", "\n"))

    def call_request(self, conversation_id: str | None) -> CallRequest:
        request = {
            "target": self.target.address,
            "capability": self.capability.name,
            "message": self.text,
            "arguments": self._value or None,
            "files": self.cleaned_data["uploads"],
            "reference": self.cleaned_data["reference"],
            "conversation_id": conversation_id,
            "test": self.test,
        }
        return parsing.parse(CallRequest, request)
