name: Concierge
model: {name: "${MODEL}", base_url: "${LLM_URL}", api_key: "${LLM_KEY}"}
connections:
  - {agent: weather, guidance: When the answer depends on the weather somewhere.}
knowledge:
  - {name: guest-guide, audience: customers}   # The other documents stay private.
