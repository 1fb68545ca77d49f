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
  - name: A table is booked once, for the right number
    message: A table for the 4 of us tonight, please.
    calls:
      - {target: concierge, capability: restaurant_book_table, when: {guests: {equals: 4}}, times: 1}
