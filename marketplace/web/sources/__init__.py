"""The pages that add an agent and set what stands behind it."""
