# Serve it with:
#   export MODEL=openai:NAME LLM_URL=http://localhost:11434/v1 LLM_KEY=none EXAMPLE=$PWD/examples/concierge
#   export PYTHON=$(command -v python)
#   drivethru dev examples/concierge
slug: example
name: Example Hotel
members:
  - {email: owner@hotel.example, role: owner}
