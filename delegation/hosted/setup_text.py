"""The long texts of a hosted agent's set-up, such as its playbook."""

from typing import Annotated

from pydantic import AfterValidator, Field

MAX_TEXT = 100_000
Prose = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(lambda text: text.replace("\r\n", "\n"))]
