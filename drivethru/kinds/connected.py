"""A process that dials in over a socket."""

from drivethru.kinds.base import Kind


class Connected(Kind):
    name = key = "connected"
    title, noun, icon = "Connected process", "connected process", "plug"
    summary = "Your own Python, or one command beside a system behind your firewall, dials out to us."
    dials_in = True
