"""What the layers above must follow when an offer changes. Each is sent inside the change's transaction."""

from django.dispatch import Signal

renamed = Signal()
"""An `agent`'s capabilities have new `names`, given as a map from old to new."""

access_narrowed = Signal()
"""Someone may have lost the right to call the `target`. If only some customers may have, `customer_ids` has them."""

access_ended = Signal()
"""The `target` is closed to an `organization`, or with None to all others, and their open calls must end."""

unbound = Signal()
"""An `agent` is no longer bound to the `target`."""

leaving_other_site = Signal()
"""An outside supplier's `upstream` is about to stop reaching the orders that it has placed at that supplier's site."""

setup_changed = Signal()
"""An `actor` may have changed the `agent`'s instructions or its runtime."""
