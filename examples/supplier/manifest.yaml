# drivethru apply examples/supplier/manifest.yaml && drivethru key create pallets/supplier
organizations:
  - slug: pallets
    name: Example Pallets
    members:
      - {email: owner@pallets.example, role: owner}
    agents:
      - slug: supplier
        connected: true
        capabilities:
          order_pallets: {effect: irreversible}
        drive_thru: {capabilities: [order_pallets], tags: [logistics]}
