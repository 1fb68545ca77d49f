# Every organization and person here is fictional, and every agent follows plain rules.
organizations:
  - slug: northwind
    name: Northwind Supply
    members:
      - {email: seller@northwind.example, role: owner}
    agents:
      - slug: orders
        sandbox: self
        honours_tests: true
        name: Order desk
        description: >-
          Stock, quotes and orders for workwear: safety vests, hard hats, gloves, boots and goggles.
          If stock runs short, it asks how to go on. A rule-based demo agent.
        a2a: {url: "${AGENTS}/orders/", token: "${TOKEN}"}
        capabilities:
          place_order: {effect: irreversible, price: {quote: quote, amount: euros, currency: EUR}}
          set_currency: {idempotent: true}
        drive_thru:
          capabilities: [check_stock, quote, set_currency, place_order]
          tags: [workwear, safety, orders]
          customers:
            - {organization: acme, reference: C-1042}
        standing_approvals:
          - capability: place_order
            caller: acme
            when: {quantity: {max: 60}}
            limit: {per: day, calls: 10, sum: {quantity: 250}}
      - slug: accounts
        name: Customer accounts
        description: Your orders with Northwind, and what you owe. Each customer reaches only its own account. Rule-based.
        mcp_servers:
          - {name: ledger, url: "${AGENTS}/ledger/mcp"}
        drive_thru:
          visibility: private
          capabilities: [ledger_statement]
          tags: [finance]
          customers:
            - {organization: acme, reference: C-1042, arguments: {customer_id: C-1042}}

  - slug: acme
    name: Acme
    members:
      - {email: buyer@acme.example, role: owner}
      - {email: finance@acme.example, role: member}
      - {email: director@acme.example, role: member}
    approval_tiers:
      - {over: "3000", currency: EUR, approvers: [buyer@acme.example, finance@acme.example, director@acme.example], needs: 2}
    budgets:
      - {name: workwear, amount: "5000", currency: EUR, per: month, per_call: "500", agents: [purchasing]}
    agents:
      - slug: concierge
        sandbox: self
        honours_tests: true
        name: Concierge
        description: Acme's front desk. It hands buying to Purchasing. A rule-based demo agent.
        a2a: {url: "${AGENTS}/concierge/", token: "${TOKEN}"}
        connections:
          - {agent: purchasing, guidance: When someone needs stock ordered or priced.}
      - slug: purchasing
        sandbox: self
        honours_tests: true
        name: Purchasing
        description: Buys what Acme's warehouse needs. A rule-based demo agent.
        a2a: {url: "${AGENTS}/purchasing/", token: "${TOKEN}"}
        bindings:
          - drive_thru: northwind/orders
            capabilities: [check_stock, quote, set_currency, place_order]
            guidance: When the warehouse needs workwear.
          - drive_thru: northwind/accounts
            capabilities: [ledger_statement]
            guidance: When someone asks what we owe.

  - slug: albatross
    name: Albatross Freight
    members:
      - {email: dispatch@albatross.example, role: owner}
    agents:
      - slug: quotes
        name: Freight quotes
        description: Prices for pallets and parcels to Lisbon, Oslo, Chicago and Osaka. A rule-based demo agent.
        a2a: {url: "${AGENTS}/freight/"}
        capabilities:
          chat: {effect: read}
        drive_thru: {capabilities: [chat], tags: [logistics]}
      - slug: docks
        name: Dock bookings
        description: Finds a free loading dock and books it for a day. Open to customers on request. A plain REST API.
        apis:
          - {name: docks, url: "${AGENTS}/harbour/openapi.yaml", prefix: ""}
        drive_thru: {capabilities: [free_days, book], tags: [logistics], access: on_request}

  - slug: tollgate
    name: Tollgate Exchange
    members:
      - {email: desk@tollgate.example, role: owner}
    agents:
      - slug: currency
        name: Currency desk
        description: Converts between dollars, euros, pounds, yen and francs, at fixed rates. A rule-based demo agent.
        mcp_servers:
          - {name: exchange, url: "${AGENTS}/exchange/mcp", prefix: ""}
        capabilities:
          convert: {price: {fixed: "0.02", currency: EUR}}
        drive_thru: {capabilities: [convert], quota: {calls: 1000, per: day}, tags: [finance]}
