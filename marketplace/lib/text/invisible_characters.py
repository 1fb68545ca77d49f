"""Marking the characters that a reader cannot see, so that nobody approves what they could not read."""

import regex

# Joiners shape emoji and several scripts, and one variation selector picks a glyph. Beside plain ASCII they only hide.
_UNSEEN = regex.compile(
    r"(?<![^\x00-\x7f\p{Cf}])[\u200c\u200d]"
    r"|(?<=\p{Variation_Selector})\p{Variation_Selector}"
    r"|(?![\t\n\r\u200c\u200d\ufe0e\ufe0f])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]"
)


def marked(text: str) -> str:
    return _UNSEEN.sub(lambda match: f"⟦U+{ord(match[0]):04X}⟧", text)
