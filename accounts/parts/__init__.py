"""What every part of an agent or an organization must state about itself, and the code that works on all parts.

A part is one piece of set-up, such as an agent's bindings or an organization's budgets. The parts themselves are in
`delegation.parts`.
"""
