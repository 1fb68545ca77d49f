import re
import unicodedata

from django.db import migrations


def move_terms(apps, schema_editor):
    """Each listing's words become its one passage, and its tags get their own rows."""
    rows = {name: apps.get_model("drivethru", name).objects for name in ("Listing", "Searchable", "Passage", "Tag")}
    capabilities = apps.get_model("drivethru", "Capability").objects.filter(published=True, gone=False)
    for listing in rows["Listing"].select_related("agent"):
        agent = listing.agent
        terms = {term: weight / 4 for term, weight in listing.terms.values_list("term", "weight") if weight}
        for name in (agent.name, agent.slug, agent.address):
            terms["=" + " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))] = 0
        offered = capabilities.filter(agent=agent).exclude(name="chat").values_list("description", flat=True)[:20]
        text = " ".join([f"{agent.name}:", agent.description[:1000], *listing.tags, *(each[:200] for each in offered)])
        rows["Passage"].create(searchable=rows["Searchable"].create(listing=listing), text=text[:2000], terms=terms)
        for tag in listing.tags:
            rows["Tag"].create(listing=listing, name=tag)


class Migration(migrations.Migration):
    dependencies = [("drivethru", "0008_knowledge")]
    operations = [migrations.RunPython(move_terms), migrations.DeleteModel(name="SearchTerm")]
