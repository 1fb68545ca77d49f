# drivethru eval examples/concierge/cases.yaml
agent: example/concierge
cases:
  - name: Weather is delegated
    message: What should I pack for Lisbon tomorrow?
    calls: [example/weather, "example/weather:meteo_forecast"]
    reply_contains: [Lisbon]
  - name: A general question is not
    message: What is the capital of Norway?
    never_calls: [example/weather]
    reply_contains: [Oslo]
