"""An organization's own agents: adding, wiring, publishing and watching them."""
