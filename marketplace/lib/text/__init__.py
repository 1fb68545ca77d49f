"""Reading and writing text: documents, JSON, Markdown, CSV, URLs and what people type."""
