openapi: 3.1.0
info: {title: Dock bookings, version: "1"}
servers: [{url: .}]
paths:
  /docks/{dock}/free-days:
    get:
      operationId: free_days
      summary: The days of one week on which a loading dock is free.
      parameters:
        - $ref: "#/components/parameters/dock"
        - {name: starting, in: query, required: true, schema: {type: string, format: date}}
      responses:
        "200": {description: The free days.}
  /docks/{dock}/bookings:
    post:
      operationId: book
      summary: Book a loading dock for a day. Bookings are final.
      parameters:
        - $ref: "#/components/parameters/dock"
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [day], properties: {day: {type: string, format: date}}}
      responses:
        "201": {description: The booking.}
        "409": {description: The dock is taken.}
components:
  parameters:
    dock: {name: dock, in: path, required: true, schema: {type: string, enum: [north, south]}}
