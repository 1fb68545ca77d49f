"""REST APIs that an OpenAPI document describes: reading the document, writing requests and reading replies."""
