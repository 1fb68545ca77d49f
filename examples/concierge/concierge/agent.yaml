name: Concierge
model: {name: "${MODEL}", base_url: "${LLM_URL}", api_key: "${LLM_KEY}"}
connections:
  - {agent: weather, guidance: When the answer depends on the weather somewhere.}
knowledge:
  - {name: guest-guide, audience: customers}   # The other documents stay private.
mcp_servers:
  - {name: restaurant, command: "${PYTHON}", args: ["${EXAMPLE}/restaurant.py"], shared: true}
hooks:
  # The model cannot skip this check, whatever a guest tells it.
  - {name: seats, before: [restaurant_book_table], capability: restaurant_has_room, arguments: {guests: "{arguments.guests}"}}
experiment:
  name: shorter
  share: 0.2
  instructions: >
    You are the concierge of Example Hotel. Reply in one sentence.
    Ask the weather agent whenever the answer depends on the weather.
