"""A question as a message for one of Slack's incoming webhooks."""

import json
from collections.abc import Mapping
from typing import Any

from delegation.serializers.questions import QuestionJSON
from drivethru.protocol.money import Price
from drivethru.protocol.questions import one_line
from marketplace.lib.text import invisible_characters, links

_SECTION_CHARACTERS = 3000
_VERBS = {"question": "asks", "approval": "needs an approval", "claim": "asks to change an order"}


def _escaped(text: str) -> str:
    """Escapes < and >, between which Slack would find mentions and links."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _section(text: str) -> dict[str, Any]:
    # Slack neither formats plain_text nor links the addresses in it.
    escaped = _escaped(invisible_characters.marked(text))
    if len(escaped) > _SECTION_CHARACTERS:
        escaped = escaped[: _SECTION_CHARACTERS - 30] + "… (the rest is at the link)"
    return {"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": False}}


def _price(about: Mapping[str, Any]) -> str:
    return f" ({Price(**about['price'])})" if about.get("price") else ""


def message(question: QuestionJSON) -> dict[str, Any]:
    link = f"<{links.absolute('/inbox/')}{question['id']}/|Answer on Drive-Thru>"
    heading = f"{question['asked_by']} {_VERBS[question['kind']]}{_price(question)}"
    heading = f"[Test] {heading}" if question.get("test") else heading
    items = [
        "\n".join([each["text"], *(f"• {one_line(o['label'])}{_price(o)}" for o in each["options"])])
        for each in question["items"]
    ]
    facts = "\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in question["facts"].items())
    able = ", ".join(each["name"].partition("/")[2] for each in question.get("can_approve", []))
    signers = (
        f"Signatures needed: {question['needs']}. These can sign: {able or 'nobody'}" if "needs" in question else ""
    )
    blocks = [_section(text) for text in (heading, *items, signers, facts) if text]
    blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}})
    # `text` is what notifications show. It is formatted, so none of the agent's words go there.
    return {"text": f"{_escaped(heading)}. {link}", "blocks": blocks, "unfurl_links": False}
