from drivethru.sources import CHAT_OFFER, Found, Source


async def inspect(source: Source) -> Found:
    return Found((CHAT_OFFER,))
