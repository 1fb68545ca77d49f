"""Which form each kind of upstream has."""

from drivethru.kinds.a2a import A2A
from drivethru.kinds.api import API
from drivethru.kinds.base import Kind
from drivethru.kinds.mcp import MCP
from drivethru.kinds.model import Model
from marketplace.web.sources.api_form import APIForm
from marketplace.web.sources.forms import SourceForm
from marketplace.web.sources.model_form import ModelForm
from marketplace.web.sources.remote_forms import A2AForm, MCPForm

FORMS: dict[type[Kind], type[SourceForm]] = {A2A: A2AForm, MCP: MCPForm, API: APIForm, Model: ModelForm}


def form_for(kind: Kind) -> type[SourceForm]:
    return FORMS.get(type(kind), SourceForm)
