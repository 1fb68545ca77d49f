"""A hosted agent's editor: its instructions, playbook, knowledge, skills, subagents and revisions."""
