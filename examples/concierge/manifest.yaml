# Apply it with:
#   export MODEL=openai:NAME LLM_URL=http://localhost:11434/v1 LLM_KEY=none EXAMPLE=$PWD/examples/concierge
#   export PYTHON=$(command -v python)
#   drivethru apply examples/concierge/manifest.yaml
organizations:
  - slug: example
    name: Example Hotel
    members:
      - {email: owner@hotel.example, role: owner}
    agents:
      - slug: concierge
        name: Concierge
        model: &model {name: "${MODEL}", base_url: "${LLM_URL}", api_key: "${LLM_KEY}"}
        instructions: |
          You help hotel guests. Answer general questions yourself, briefly.
          Whatever depends on the weather, packing included, goes to the weather agent. Tell it the place and the days.
          For a follow-up, use the same sessionId.
        connections:
          - {agent: weather, guidance: When the answer depends on the weather somewhere.}
      - slug: weather
        name: Weather
        description: Forecasts for any town, from Open-Meteo.
        model: *model
        instructions: Look the forecast up, and never guess it. If no place is named, ask which.
        mcp_servers:
          - {name: meteo, command: "${PYTHON}", args: ["${EXAMPLE}/weather.py"]}
