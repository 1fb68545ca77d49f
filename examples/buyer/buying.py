"""A buyer's own code: it orders pallets, and settles the supplier's one question."""

from drivethru.sdk import DriveThruError, RemoteAgent


async def restock(supplier: RemoteAgent, quantity: int, number: str) -> str:
    """`number` is our own order number. As the message's id, it makes a retry the same order."""
    try:
        reply = await supplier.invoke_capability(
            "order_pallets", {"quantity": quantity}, reference=number, message_id=number, wait=20
        )
        while reply.questions:
            reply = await supplier.answer(reply.questions[0], "split")
    except DriveThruError as error:
        return "Ask the supplier whether it was placed." if error.code == "outcome_unknown" else f"Not placed. {error}"
    return f"{reply.data['ordered']} ordered." if reply.status == "completed" else f"It is {reply.status}."
