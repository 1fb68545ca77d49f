name: Weather
description: Forecasts for any town, from Open-Meteo.
model: {name: "${MODEL}", base_url: "${LLM_URL}", api_key: "${LLM_KEY}"}
mcp_servers:
  - {name: meteo, command: "${PYTHON}", args: ["${EXAMPLE}/weather.py"]}
