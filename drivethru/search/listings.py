"""What a listing is found by."""

from accounts.models import Agent
from drivethru import grants
from drivethru.models import Listing, Passage, Searchable, Tag
from drivethru.search import stemming

_MOST_CHARACTERS = 2000


def reindex(agent: Agent) -> None:
    listing = Listing.objects.filter(pk=agent.pk).first()
    if listing is None:
        return
    published = [each for each in grants.capabilities(agent).values() if each.published and not each.is_chat]
    fields = [
        (3, f"{agent.name} {stemming.spaced(agent.name)} {agent.slug}"),
        (2, " ".join(listing.tags)),
        (1.5, f"{agent.organization.name} {agent.organization.slug}"),
        (1, agent.description[:5000]),
        (0.75, " ".join(f"{each.name} {stemming.spaced(each.name)} {each.title}" for each in published)),
        (0.5, " ".join(each.description[:1000] for each in published)),
    ]
    terms: dict[str, float] = {stemming.whole(name): 0 for name in (agent.name, agent.slug, agent.address)}
    for weight, text in fields:
        for stem in stemming.stems(text):
            terms[stem] = terms.get(stem, 0) + weight
    offered = (each.description[:200] or stemming.spaced(each.name) for each in published[:20])
    parts = dict.fromkeys(
        [f"{stemming.spaced(agent.name)}:", agent.description[:1000], ", ".join(listing.tags), *offered]
    )
    text = " ".join(filter(None, parts))[:_MOST_CHARACTERS]
    if list(Passage.objects.filter(searchable__listing=listing).values_list("text", "terms")) != [(text, terms)]:
        Listing.objects.select_for_update(no_key=True).get(pk=listing.pk)
        Searchable.objects.filter(listing=listing).delete()
        Searchable.objects.create(listing=listing).passages.create(text=text, terms=terms)
    tags = Tag.objects.filter(listing=listing)
    if set(tags.values_list("name", flat=True)) != set(listing.tags):
        tags.delete()
        Tag.objects.bulk_create(Tag(listing=listing, name=each) for each in listing.tags)
